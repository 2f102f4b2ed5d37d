//! Operators on two sets of rows. Labels are matched once, whatever the number of steps.

mod enrich;
mod join;
mod pushdown;

pub(super) use enrich::enrich;
pub(super) use join::join;

use super::group::presence;
use super::{Groups, LabelTable, Result, Row, Rows, Scope};
use crate::ir::{Key, SetOp};
use crate::kernel::is_missing;
use crate::model::METRIC_NAME;

pub(super) fn set(op: SetOp, left: Rows, right: Rows, key: &Key, scope: &Scope) -> Result<Rows> {
    match op {
        SetOp::And => filter(&left, &right, true, key, scope),
        SetOp::Unless => filter(&left, &right, false, key, scope),
        SetOp::Or if left.is_empty() => Ok(right),
        SetOp::Or if right.is_empty() => Ok(left),
        SetOp::Or => {
            Ok(left.clone().chain(filter(&right, &left, false, key, scope)?).overlaid(scope))
        }
    }
}

/// Keeps each value where it `wants_match` among the other's values, and has one, or neither.
fn filter(rows: &Rows, other: &Rows, wants_match: bool, key: &Key, scope: &Scope) -> Result<Rows> {
    let (own_keys, other_keys) =
        key_of(&rows.labels, key).joint_groups(&key_of(&other.labels, key));
    let (other, other_keys) = matched(other, &other_keys, &own_keys);
    let (rows, own_keys) =
        if wants_match { matched(rows, &own_keys, &other_keys) } else { (rows.clone(), own_keys) };
    if other.is_empty() {
        return Ok(rows);
    }
    let present = presence(&other, &other_keys, scope)?.select(own_keys.of_row);
    Ok(rows.zip(present, scope, move |row: &mut Row, present: &mut Row| {
        let present = &present.floats[..row.floats.len()];
        row.retain(|step| is_missing(present[step]) != wants_match);
    }))
}

fn key_of(labels: &LabelTable, key: &Key) -> LabelTable {
    match key {
        Key::On(names) => labels.clone().only(names),
        Key::Ignoring(names) => labels.clone().without(names).without(&[METRIC_NAME]),
    }
}

/// The rows whose key the other side has too, and their keys.
fn matched(rows: &Rows, keys: &Groups, other_keys: &Groups) -> (Rows, Groups) {
    let sizes = other_keys.sizes();
    rows.in_groups(keys, |key| sizes[key] > 0)
}
