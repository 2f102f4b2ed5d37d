//! Ordering the rows of an instant query.

use std::cmp::Ordering;

use super::notes::Remark;
use super::{Place, Result, Rows, Scope};
use crate::ir::SortKey;
use crate::kernel::sort_key;

pub(super) fn sort(mut rows: Rows, by: &SortKey, descending: bool, scope: &Scope) -> Result<Rows> {
    if *by == SortKey::Value {
        rows = rows.map(0, |_, row| {
            row.histograms.clear();
            Ok(())
        });
    }
    if scope.steps.count > 1 {
        scope.note(Place::Whole, Remark::SortOfRange);
        return Ok(rows);
    }
    match by {
        SortKey::Value => {
            let (frame, mut order) = (rows.materialise(scope)?, rows.labels.order());
            // NaN comes last either way.
            let sign = if descending { 1.0 } else { -1.0 };
            order.sort_by_cached_key(|&row| {
                !sort_key(sign * frame.rows[row as usize].float(0) + 0.0)
            });
            Ok(Rows::from(frame).select(order))
        }
        SortKey::Labels(names) => {
            let mut order = rows.labels.order_by(names, natural_order);
            if descending {
                order.reverse();
            }
            Ok(rows.materialised(scope)?.select(order))
        }
    }
}

/// Compares runs of digits as numbers, and other runs as text.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn runs(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|run| {
            if !run[0].is_ascii_digit() {
                return (run[0], 0, run);
            }
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (b'0', digits.len(), digits)
        })
    }
    runs(a).cmp(runs(b)).then_with(|| a.cmp(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_within_text_sort_by_value() {
        let sorted =
            ["", "-1", "2", "010", "99999999999999999999999", "a", "a2", "a2b", "a10", "b"];
        assert!(sorted.is_sorted_by(|a, b| natural_order(a, b).is_lt()));
    }
}
