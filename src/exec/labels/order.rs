//! Ordering rows by their labels, comparing text once for each distinct value.

use std::cmp::Ordering;

use super::{Groups, LabelTable};
use crate::model::{ABSENT, LabelColumn};

impl LabelTable {
    /// The rows in the order of [`Labels`](crate::model::Labels): a radix sort, last label first.
    pub fn order(&self) -> Vec<u32> {
        let mut order = Vec::from_iter(0..self.len as u32);
        if self.len < 2 {
            return order;
        }
        let mut has_later_label = vec![false; self.len];
        for (_, column) in self.columns().rev() {
            let mut digits = ranked(column, str::cmp);
            // A row without this label goes on with a greater name, or ends and so comes first.
            let beyond = digits.count as u32;
            digits.count += 1;
            for ((digit, &code), later) in
                digits.of_row.iter_mut().zip(&column.codes).zip(&mut has_later_label)
            {
                *digit = if code == ABSENT && *later { beyond } else { *digit };
                *later |= code != ABSENT;
            }
            order = digits.members_among(order.into_iter()).into_rows();
        }
        order
    }

    /// Each row's place in the [`order`](Self::order).
    pub fn ranks(&self) -> Vec<u32> {
        invert(&self.order())
    }

    /// The rows by these labels' values under `compare`, and then by all their labels.
    pub fn order_by(&self, names: &[String], compare: fn(&str, &str) -> Ordering) -> Vec<u32> {
        let columns = names.iter().rev().filter_map(|name| self.column(name));
        columns.fold(self.order(), |order, column| {
            ranked(column, compare).members_among(order.into_iter()).into_rows()
        })
    }
}

/// Groups rows by value, numbered in the values' order.
fn ranked(column: &LabelColumn, compare: impl Fn(&str, &str) -> Ordering) -> Groups {
    let mut values = Vec::from_iter(column.dictionary.values().zip(0..));
    values.sort_by(|a, b| compare(a.0, b.0));
    let ranks = invert(&Vec::from_iter(values.iter().map(|&(_, code)| code)));
    Groups { of_row: super::pick(&ranks, &column.codes), count: ranks.len() }
}

fn invert(permutation: &[u32]) -> Vec<u32> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().zip(0..).for_each(|(&item, place)| inverse[item as usize] = place);
    inverse
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::model::Labels;

    fn random_labels(seed: u64) -> Vec<Labels> {
        let mut random = StdRng::seed_from_u64(seed);
        let mut value = |kinds| {
            ["", "1", "10", "9"][random.random_range(0..4)].repeat(random.random_range(1..=kinds))
        };
        let kinds = 1 + seed as usize % 20;
        let mut row =
            || Labels::from([("a", &*value(kinds)), ("b", &*value(kinds)), ("c", &*value(1))]);
        (0..seed).map(|_| row()).collect()
    }

    #[test]
    fn rows_sort_as_their_label_sets_do() {
        for mut rows in (0..60).map(random_labels) {
            let table = LabelTable::of_labels(&rows);
            let sorted = table.select(&table.order());
            rows.sort();
            assert!((0..rows.len()).map(|row| sorted.labels(row)).eq(rows));
        }
    }

    #[test]
    fn rows_of_two_tables_share_a_group_exactly_when_their_labels_are_equal() {
        for (left, right) in (0..60).map(|seed| (random_labels(seed), random_labels(seed + 20))) {
            let (lefts, rights) =
                LabelTable::of_labels(&left).joint_groups(&LabelTable::of_labels(&right));
            for (a, group) in left.iter().zip(lefts.of_row) {
                assert!(
                    right
                        .iter()
                        .zip(&rights.of_row)
                        .all(|(b, other)| (a == b) == (group == *other))
                );
            }
        }
    }
}
