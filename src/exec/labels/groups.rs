//! Sorting rows into groups with equal labels.

use foldhash::HashMapExt;

use super::LabelTable;
use crate::model::{ABSENT, LabelColumn};

/// A partition of rows. A group may be empty.
#[derive(Clone, Debug)]
pub struct Groups {
    pub of_row: Vec<u32>,
    pub count: usize,
}

/// The rows of each group, in rising order.
pub struct Members {
    rows: Vec<u32>,
    bounds: Vec<u32>,
}

const UNSEEN: u32 = u32::MAX;

impl Groups {
    /// One group of all rows, even if there are none.
    pub fn single(rows: usize) -> Self {
        Self { of_row: vec![0; rows], count: 1 }
    }

    /// Whether some group has several rows, provided that none is empty.
    pub fn has_repeats(&self) -> bool {
        self.count < self.of_row.len()
    }

    pub fn sizes(&self) -> Vec<u32> {
        let mut sizes = vec![0; self.count];
        self.of_row.iter().for_each(|&group| sizes[group as usize] += 1);
        sizes
    }

    /// The first row of each group, provided that none is empty.
    pub fn firsts(&self) -> Vec<u32> {
        let mut firsts = vec![0; self.count];
        for (row, &group) in self.of_row.iter().enumerate().rev() {
            firsts[group as usize] = row as u32;
        }
        firsts
    }

    pub fn members(&self) -> Members {
        self.members_among(0..self.of_row.len() as u32)
    }

    /// A counting sort of all rows, which keeps their given order within each group.
    pub fn members_among(&self, order: impl Iterator<Item = u32>) -> Members {
        let mut bounds = vec![0; self.count + 2];
        self.of_row.iter().for_each(|&group| bounds[group as usize + 2] += 1);
        (2..bounds.len()).for_each(|index| bounds[index] += bounds[index - 1]);
        let mut rows = vec![0; self.of_row.len()];
        for row in order {
            let next = &mut bounds[self.of_row[row as usize] as usize + 1];
            rows[*next as usize] = row;
            *next += 1;
        }
        Members { rows, bounds }
    }

    /// Splits each group by codes below `width`. Groups are numbered by their first rows.
    fn refine(&mut self, codes: &[u32], width: usize) {
        let mut count = 0;
        let mut number = |slot: &mut u32| {
            if *slot == UNSEEN {
                (*slot, count) = (count, count + 1);
            }
            *slot
        };
        let pairs = self.of_row.iter_mut().zip(codes);
        if self.count.saturating_mul(width) <= 8 * codes.len() {
            let mut numbers = vec![UNSEEN; self.count * width];
            for (group, &code) in pairs {
                *group = number(&mut numbers[*group as usize * width + code as usize]);
            }
        } else {
            // A group's first code mostly is its only one, and then needs no hashing.
            let mut first = vec![(0, UNSEEN); self.count];
            let mut others = foldhash::HashMap::default();
            for (group, &code) in pairs {
                let (first_code, slot) = &mut first[*group as usize];
                *group = if *slot == UNSEEN || *first_code == code {
                    *first_code = code;
                    number(slot)
                } else {
                    number(others.entry((*group, code)).or_insert(UNSEEN))
                };
            }
        }
        self.count = count as usize;
    }
}

impl Members {
    #[inline]
    pub fn of(&self, group: usize) -> &[u32] {
        &self.rows[self.bounds[group] as usize..self.bounds[group + 1] as usize]
    }

    /// All rows, group after group.
    pub fn into_rows(self) -> Vec<u32> {
        self.rows
    }
}

impl LabelTable {
    /// Groups the rows that agree on every label, numbered by their first rows.
    pub fn groups(&self) -> Groups {
        let mut groups = Groups { of_row: vec![0; self.len], count: self.len.min(1) };
        let mut columns = self.columns();
        while groups.has_repeats()
            && let Some((_, column)) = columns.next()
        {
            groups.refine(&column.codes, column.dictionary.size());
        }
        groups
    }

    /// Its [`groups`](Self::groups), and the labels of each.
    pub fn grouped(&self) -> (Groups, Self) {
        let groups = self.groups();
        let labels = self.select(&groups.firsts());
        if !self.has_doomed() {
            return (groups, labels);
        }
        let members = groups.members();
        let is_doomed = |group| members.of(group).iter().any(|&row| self.is_doomed(row as usize));
        (groups, labels.dooming(is_doomed))
    }

    /// Groups the rows of two tables under one numbering.
    pub fn joint_groups(&self, other: &Self) -> (Groups, Groups) {
        let rows = self.len + other.len;
        let mut own = Groups { of_row: vec![0; rows], count: rows.min(1) };
        let only_theirs = other.names().filter(|name| self.names().all(|own| own != *name));
        for name in self.names().chain(only_theirs) {
            if own.has_repeats() {
                let (codes, width) = joint_codes([self, other].map(|it| (it.column(name), it.len)));
                own.refine(&codes, width);
            }
        }
        let others = Groups { of_row: own.of_row.split_off(self.len), count: own.count };
        (own, others)
    }
}

/// The codes of two columns, each with its length, end to end and equal where the values are. Also
/// gives how many codes there may be.
fn joint_codes(parts: [(Option<&LabelColumn>, usize); 2]) -> (Vec<u32>, usize) {
    let [own, other] = parts.map(|(column, _)| column);
    let mut codes = own.map_or_else(|| vec![ABSENT; parts[0].1], |own| own.codes.clone());
    let width = own.map_or(1, |own| own.dictionary.size());
    let Some(other) = other else {
        codes.resize(codes.len() + parts[1].1, ABSENT);
        return (codes, width);
    };
    let mut known = foldhash::HashMap::with_capacity(width);
    known.insert("", ABSENT);
    known.extend(own.into_iter().flat_map(|own| own.dictionary.values().zip(0..)));
    let values = other.dictionary.values().zip(width as u32..);
    let recoded = Vec::from_iter(values.map(|(value, new)| *known.get(value).unwrap_or(&new)));
    codes.extend(other.codes.iter().map(|&code| recoded[code as usize]));
    (codes, width + recoded.len())
}
