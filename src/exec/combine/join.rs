//! A binary operator between the rows of two sides that agree on a key.
//!
//! Each row of the "many" side is paired with every row of the "one" side that has its key. There
//! may be several, as long as no two have a value at the same step.

use super::{filter, key_of, matched, pushdown};
use crate::exec::group::presence;
use crate::exec::parallel::side_by_side;
use crate::exec::pointwise::Operator;
use crate::exec::{Evaluator, ExecError, Groups, LabelTable, Result, Row, Rows, Scope};
use crate::ir::{Cardinality, Float, Join, Key, Operation};
use crate::kernel::{is_missing, map_row};
use crate::model::METADATA;

pub(in crate::exec) fn join(evaluator: &Evaluator<'_>, join: &Join, scope: &Scope) -> Result<Rows> {
    let operands = scope.for_operands_of(join.operation);
    let [left, right] = pushdown::sides(evaluator, join, &operands)
        .unwrap_or_else(|| whole_sides(evaluator, join, &operands))?;
    let (many, one) = if is_many_on_right(join) { (right, left) } else { (left, right) };
    // As in Prometheus, the left fill value always goes to the "many" side.
    let fill = |side, other, value| filled(side, other, value, &join.key, scope);
    let (many, one) = (fill(&many, &one, join.fill_left)?, fill(&one, &many, join.fill_right)?);
    if many.is_empty() || one.is_empty() {
        return Ok(Rows::empty());
    }
    let (many_keys, one_keys) =
        key_of(&many.labels, &join.key).joint_groups(&key_of(&one.labels, &join.key));
    check_one_side(&one, &one_keys, &many, join, scope)?;
    let (one, one_keys) = matched(&one, &one_keys, &many_keys);
    let pairs = Pairs::new(&many, &many_keys, one, &one_keys, scope)?;

    let labels = result_labels(&pairs, join, scope);
    let results = pairs.apply(join.operation, join, scope).labelled(labels.clone());
    let (rivals, fault) = match join.cardinality {
        Cardinality::OneToOne => (pairs.keys.clone(), ExecError::ImplicitManyToOne),
        _ => (labels.groups(), ExecError::AmbiguousGrouping),
    };
    let has_rivals = rivals.sizes().iter().any(|&size| size > 1);
    if has_rivals {
        // Rivals are a fault even where a filter would drop them.
        let unfiltered = Operation { as_bool: join.operation.op.is_comparison(), ..join.operation };
        if first_clash(&pairs.apply(unfiltered, join, scope), &rivals, |_| Ok(true), scope)?
            .is_some()
        {
            return Err(fault);
        }
    }
    match join.cardinality {
        Cardinality::OneToOne if has_rivals || loses_part_of_key(&pairs, join, scope) => {
            results.distinct(scope)
        }
        _ if has_rivals => Ok(results.overlaid(scope)),
        _ => Ok(results),
    }
}

fn whole_sides(evaluator: &Evaluator<'_>, join: &Join, scope: &Scope) -> Result<[Rows; 2]> {
    let (right, left) = side_by_side(
        join.left != join.right
            && [join.left, join.right].into_iter().all(|side| evaluator.reads_grid(side, scope)),
        || evaluator.rows(join.right, scope),
        || evaluator.rows(join.left, scope),
    );
    Ok([left?, right?])
}

fn is_many_on_right(join: &Join) -> bool {
    matches!(join.cardinality, Cardinality::OneToMany(_))
}

fn drops_name_at_once(join: &Join, scope: &Scope) -> bool {
    let Operation { op, as_bool } = join.operation;
    if as_bool {
        !scope.features().delayed_name_removal
    } else {
        !op.is_comparison() && !op.is_trim()
    }
}

/// Whether results with different keys might have the same labels.
fn loses_part_of_key(pairs: &Pairs, join: &Join, scope: &Scope) -> bool {
    drops_name_at_once(join, scope) && !key_of(&pairs.many.labels, &join.key).agrees_on(&METADATA)
}

/// The side's rows, and for each key a row that has the fill value where only the other side has
/// that key.
fn filled(
    side: &Rows,
    other: &Rows,
    fill: Option<Float>,
    key: &Key,
    scope: &Scope,
) -> Result<Rows> {
    let Some(Float(fill)) = fill else { return Ok(side.clone()) };
    let (keys, labels) = key_of(&other.labels, key).grouped();
    let fillers =
        presence(other, &keys, scope)?.labelled(labels).map(scope.steps.count, move |_, row| {
            map_row(&mut row.floats, |_, _| fill);
            Ok(())
        });
    Ok(side.clone().chain(filter(&fillers, side, false, key, scope)?))
}

/// Fails if two rows of the "one" side have a key at a step where the other side has any value.
fn check_one_side(
    one: &Rows,
    keys: &Groups,
    many: &Rows,
    join: &Join,
    scope: &Scope,
) -> Result<()> {
    let mut many_present = None;
    let matters = |step: usize| {
        if many_present.is_none() {
            many_present =
                Some(presence(many, &Groups::single(many.len()), scope)?.materialise(scope)?);
        }
        Ok(many_present.iter().any(|present| !is_missing(present.rows[0].float(step))))
    };
    let Some((key, step)) = first_clash(one, keys, matters, scope)? else { return Ok(()) };
    let mut clashing = Vec::new();
    one.for_each(keys.members().of(key).iter().map(|&row| row as usize), scope, |index, row| {
        clashing.extend(row.get(step).map(|_| index));
        Ok(())
    })?;
    let labels =
        |place: usize| clashing.get(place).map(|&row| one.labels.labels(row)).unwrap_or_default();
    Err(ExecError::ManyToMany {
        key: key_of(&one.labels, &join.key).labels(clashing.first().copied().unwrap_or(0)),
        side: if is_many_on_right(join) { "left" } else { "right" },
        first: labels(0),
        second: labels(1),
    })
}

/// A group, and a step that `matters`, at which the group has two values.
fn first_clash(
    rows: &Rows,
    groups: &Groups,
    mut matters: impl FnMut(usize) -> Result<bool>,
    scope: &Scope,
) -> Result<Option<(usize, usize)>> {
    let (suspects, groups) = rows.repeated_rows(groups);
    if suspects.is_empty() {
        return Ok(None);
    }
    for (group, counts) in
        presence(&suspects, &groups, scope)?.materialise(scope)?.rows.iter().enumerate()
    {
        for (step, &count) in counts.span().zip(counts.floats()) {
            if count > 1.0 && matters(step)? {
                return Ok(Some((group, step)));
            }
        }
    }
    Ok(None)
}

/// Both sides with one row for each pair.
struct Pairs {
    many: Rows,
    one: Rows,
    keys: Groups,
}

impl Pairs {
    fn new(
        many: &Rows,
        many_keys: &Groups,
        one: Rows,
        one_keys: &Groups,
        scope: &Scope,
    ) -> Result<Self> {
        let partners = one_keys.members();
        let count = many_keys.of_row.iter().map(|&key| partners.of(key as usize).len()).sum();
        let mut meter = scope.meter()?;
        meter.charge(usize::saturating_mul(
            count,
            many.labels.bytes_per_row() + one.labels.bytes_per_row(),
        ))?;
        let (mut many_rows, mut one_rows, mut keys) = (Vec::new(), Vec::new(), Vec::new());
        for (row, &key) in (0..).zip(&many_keys.of_row) {
            for &partner in partners.of(key as usize) {
                many_rows.push(row);
                one_rows.push(partner);
                keys.push(key);
            }
        }
        let one = if count > one.len() { one.materialised(scope)? } else { one };
        let many = many.select(many_rows);
        Ok(Self {
            many: many.clone().labelled(many.labels.holding(meter)),
            one: one.select(one_rows),
            keys: Groups { of_row: keys, count: many_keys.count },
        })
    }

    fn apply(&self, operation: Operation, join: &Join, scope: &Scope) -> Rows {
        let operator = Operator {
            operation,
            is_right: is_many_on_right(join),
            keeps_own: false,
            scope: scope.clone(),
        };
        self.many.clone().zip(self.one.clone(), scope, move |row: &mut Row, other: &mut Row| {
            operator.apply(row, &other.floats, &other.histograms)
        })
    }
}

fn result_labels(pairs: &Pairs, join: &Join, scope: &Scope) -> LabelTable {
    let is_doomed = join.operation.as_bool && scope.features().delayed_name_removal;
    let mut labels = pairs.many.labels.clone().dooming(|_| is_doomed);
    if drops_name_at_once(join, scope) {
        labels = labels.without(&METADATA);
    }
    match (&join.cardinality, &join.key) {
        (Cardinality::OneToOne, Key::On(names)) => labels.only(names),
        (Cardinality::OneToOne, Key::Ignoring(names)) => labels.without(names),
        (Cardinality::ManyToOne(copied) | Cardinality::OneToMany(copied), _) => {
            copied.iter().fold(labels.without(copied), |labels, name| {
                match pairs.one.labels.column(name) {
                    Some(column) => labels.with(name, column.clone()),
                    None => labels,
                }
            })
        }
    }
}
