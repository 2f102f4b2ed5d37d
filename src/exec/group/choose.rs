//! Aggregations that keep some of the rows as they are. Where several would do, the one whose
//! labels sort first is kept, so that the choice does not depend on where the samples lie.

use std::cmp::Ordering;
use std::sync::OnceLock;

use xxhash_rust::xxh64::xxh64;

use super::{Grouped, Scatter, ignore_histograms};
use crate::exec::notes::Remark;
use crate::exec::{
    Derived, ExecError, Fold, Frame, LabelTable, Meter, Place, Result, Row, Rows, Scalar, Scope,
};
use crate::kernel::{Leaders, from_sort_key, is_missing, sort_key};
use crate::model::histogram::General;

/// How many rows a parameter asks for at each step.
pub fn row_limits(parameter: &[f64]) -> Result<Vec<usize>> {
    let is_idle = parameter.iter().all(|&k| k < 1.0);
    match parameter.iter().find(|k| !is_idle && (k.is_nan() || k.abs() >= i64::MAX as f64)) {
        None => Ok(parameter.iter().map(|&k| k as usize).collect()),
        Some(k) if k.is_nan() => Err(ExecError::NanParameter("Parameter")),
        Some(&k) => Err(ExecError::HugeParameter(
            General(k).to_string(),
            if k < 0.0 { "underflows" } else { "overflows" },
        )),
    }
}

impl Grouped<'_> {
    pub(super) fn extremes<const GREATEST: bool>(self, k: &[f64]) -> Result<Rows> {
        let (limits, scope) = (row_limits(k)?, self.scope);
        let most = limits.iter().copied().max().unwrap_or(0);
        if most == 0 {
            return Ok(Rows::empty());
        }
        // A group that fits within the limit has nothing to choose from, which is the usual case
        // where `topk(1, …)` guards a join. Only an instant query must still put its rows in order.
        let fits = limits.iter().copied().min().unwrap_or(0);
        let fits = if limits.len() == 1 { fits.min(1) } else { fits };
        let sizes = self.groups.sizes();
        let is_whole =
            |row: &u32| sizes[self.groups.of_row[*row as usize] as usize] as usize <= fits;
        let (mut kept, contested): (Vec<u32>, Vec<u32>) =
            (0..self.rows.len() as u32).partition(is_whole);
        let own_scope = scope.clone();
        let whole = self.rows.select(kept.clone()).map(0, move |_, row| {
            ignore_histograms(row, name::<GREATEST>(), Place::Whole, &own_scope);
            row.histograms.clear();
            Ok(())
        });
        if contested.is_empty() {
            return Ok(whole);
        }
        let (rows, groups) =
            self.rows.in_groups(&self.groups, |group| sizes[group] as usize > fits);
        let labels = &rows.labels;
        let fold = Extremes::<GREATEST> { limits, most, labels, ranks: OnceLock::new(), scope };
        let (chosen, working) = rows.fold(&groups, &fold, scope)?;
        let derived = Vec::from_iter(chosen.into_iter().flatten());
        kept.extend(derived.iter().map(|own| contested[own.origin as usize]));
        let chosen = Frame::of_derived(labels, None, (derived, working), scope)?;
        Ok(whole.chain_as(chosen.into(), self.rows.labels.select(&kept)))
    }

    /// Reads each group's rows only until it has enough at every step.
    pub(super) fn limit(self, k: &[f64]) -> Result<Rows> {
        let (limits, rows, scope) = (row_limits(k)?, &self.rows, self.scope);
        let members = self.groups.members_among(rows.labels.order().into_iter());
        let derived = scope.collect(self.groups.count, rows.cost(), |run, derived, meter| {
            let (mut read, mut row, mut pace) = (rows.reader()?, Row::new(scope)?, scope.pace());
            for group in run {
                let mut wanted = limits.clone();
                for &origin in members.of(group) {
                    if wanted.iter().all(|&wanted| wanted == 0) {
                        break;
                    }
                    pace.tick(rows.cost())?;
                    read(origin as usize, &mut row)?;
                    row.retain(|step| wanted[step] > 0);
                    wanted
                        .iter_mut()
                        .zip(&row.floats)
                        .for_each(|(k, &v)| *k -= usize::from(!is_missing(v)));
                    row.histograms.iter().for_each(|(step, _)| wanted[*step] -= 1);
                    derived.push(Derived { origin, text: String::new(), row: row.pack(meter)? });
                }
            }
            Ok(())
        })?;
        Frame::of_derived(&rows.labels, None, derived, scope).map(Rows::from)
    }
}

fn name<const GREATEST: bool>() -> &'static str {
    if GREATEST { "topk" } else { "bottomk" }
}

struct Extremes<'a, const GREATEST: bool> {
    limits: Vec<usize>,
    most: usize,
    labels: &'a LabelTable,
    /// Sorted only if there is a tie.
    ranks: OnceLock<Vec<u32>>,
    scope: &'a Scope,
}

impl<const GREATEST: bool> Extremes<'_, GREATEST> {
    /// Makes the better value the greater, and undoes that. NaN stays the worst.
    #[inline(always)]
    fn orient(value: f64) -> f64 {
        if GREATEST { value } else { -value }
    }

    fn tie(&self, a: u32, b: u32) -> Ordering {
        let ranks = self.ranks.get_or_init(|| self.labels.ranks());
        ranks[a as usize].cmp(&ranks[b as usize])
    }
}

impl<const GREATEST: bool> Fold for Extremes<'_, GREATEST> {
    type State = Leaders;
    type Output = Vec<Derived>;

    fn bytes(&self, members: usize) -> usize {
        Leaders::bytes(self.most, members, self.limits.len())
    }

    fn open(&self, members: usize) -> Leaders {
        Leaders::new(self.most, members, self.limits.len())
    }

    fn add(&self, leaders: &mut Leaders, index: usize, row: &mut Row, _: &mut Meter) -> Result<()> {
        ignore_histograms(row, name::<GREATEST>(), Place::Whole, self.scope);
        leaders.offer(
            index as u32,
            &row.floats,
            |value| sort_key(Self::orient(value)),
            |a, b| self.tie(a, b),
        );
        Ok(())
    }

    fn merge(&self, leaders: &mut Leaders, later: Leaders, _: &mut Meter) -> Result<()> {
        leaders.merge(&later, |a, b| self.tie(a, b));
        Ok(())
    }

    fn finish(&self, mut leaders: Leaders, _: &mut Row, meter: &mut Meter) -> Result<Vec<Derived>> {
        let (mut chosen, mut pace) = (Scatter::default(), self.scope.pace());
        for (step, &limit) in self.limits.iter().enumerate() {
            let best = leaders.best(step, limit, |a, b| self.tie(a, b));
            // Only an instant query's rows have an order.
            if self.limits.len() == 1 {
                best.sort_unstable_by(|a, b| a.compare(b, |a, b| self.tie(a, b)));
            }
            for entrant in best {
                pace.tick(50)?;
                chosen.floats_mut(entrant.row, step..step + 1, meter)?[0] =
                    Self::orient(from_sort_key(entrant.key));
            }
        }
        Ok(chosen.into_derived(|row| (row, String::new())).collect())
    }
}

pub(super) fn limit_ratio(rows: &Rows, ratios: Scalar, scope: &Scope) -> Result<Rows> {
    if ratios.iter().any(|ratio| ratio.is_nan()) {
        return Err(ExecError::NanParameter("Ratio"));
    }
    let least = ratios.iter().copied().fold(0.0, f64::min);
    let greatest = ratios.iter().copied().fold(0.0, f64::max);
    for ratio in [greatest, least].into_iter().filter(|ratio| ratio.abs() > 1.0) {
        scope.note(Place::Input(1), Remark::BadRatio(ratio));
    }
    let (columns, mut packed) = (Vec::from_iter(rows.labels.columns()), Vec::new());
    let draws = (0..rows.len() as u32).map(|row| {
        (
            row,
            draw(
                columns.iter().map(|(name, column)| (*name, column.value(row as usize))),
                &mut packed,
            ),
        )
    });
    let is_kept =
        |draw: f64, ratio: f64| if ratio < 0.0 { draw >= 1.0 + ratio } else { draw < ratio };
    let (kept, draws): (_, Vec<_>) =
        draws.filter(|&(_, draw)| is_kept(draw, least) || is_kept(draw, greatest)).unzip();
    Ok(rows.select(kept).map(scope.steps.count / 2, move |index, row| {
        row.retain(|step| is_kept(draws[index], ratios[step]));
        Ok(())
    }))
}

/// A number from 0 to 1 that depends on the labels alone, and is the same as Prometheus's.
fn draw<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>, packed: &mut Vec<u8>) -> f64 {
    packed.clear();
    for text in labels.filter(|(_, value)| !value.is_empty()).flat_map(<[_; 2]>::from) {
        match u8::try_from(text.len()) {
            Ok(short) if short < u8::MAX => packed.push(short),
            _ => packed.extend(((text.len() as u32) << 8 | 0xff).to_le_bytes()),
        }
        packed.extend_from_slice(text.as_bytes());
    }
    xxh64(packed, 0) as f64 / u64::MAX as f64
}
