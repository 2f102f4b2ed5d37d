//! The one pass over the series, group after group, on every core.

use std::cmp::Reverse;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::report::Figures;
use super::rest::{Population, Standing};
use super::sketches::Profile;
use super::source::Source;
use crate::exec::{ExecError, Groups, LabelTable};
use crate::model::Cancel;

/// Its place in the store, its group and its place in the order, with room to work them out.
pub(super) const BYTES_PER_SERIES: usize = 48;
/// Enough for threads that finish early to even out the rest.
const PARTS_PER_THREAD: usize = 4;

/// Which series go in which profile.
pub(super) struct Layout {
    /// Of the listed groups, in order. The slot after theirs is the pool of all others.
    pub labels: LabelTable,
    pub pooled_groups: usize,
    slots: Groups,
    is_grouped: bool,
}

pub(super) struct Profiled {
    pub total: Figures,
    pub groups: Vec<OnceLock<Figures>>,
    /// One for each group.
    pub rests: Vec<Standing>,
    pub overflow: Figures,
    pub skipped_histograms: u64,
}

/// What one thread made of a run of series.
#[derive(Default)]
struct Part {
    /// The total of the slots that it has finished.
    finished: Profile,
    population: Population,
    /// The pool, and the slots that have series in other runs too.
    unfinished: Vec<(u32, Profile)>,
}

impl Layout {
    pub fn new(series: &LabelTable, by: &[String], max_groups: usize) -> Self {
        let (groups, labels) = series.clone().only(by).grouped();
        let (sizes, ranks) = (groups.sizes(), labels.ranks());
        let mut listed = Vec::from_iter(0..groups.count as u32);
        listed
            .sort_unstable_by_key(|&group| (Reverse(sizes[group as usize]), ranks[group as usize]));
        listed.truncate(if by.is_empty() { 0 } else { max_groups });
        listed.sort_unstable_by_key(|&group| ranks[group as usize]);

        let mut slot_of_group = vec![listed.len() as u32; groups.count];
        (0..).zip(&listed).for_each(|(slot, &group)| slot_of_group[group as usize] = slot);
        let of_row = groups.of_row.iter().map(|&group| slot_of_group[group as usize]).collect();
        Self {
            labels: labels.select(&listed),
            pooled_groups: if by.is_empty() { 0 } else { groups.count - listed.len() },
            slots: Groups { of_row, count: listed.len() + 1 },
            is_grouped: !by.is_empty(),
        }
    }

    pub fn profile(&self, source: &Source, cancel: &Cancel) -> Result<Profiled, ExecError> {
        let (order, sizes) = (self.slots.members().into_rows(), self.slots.sizes());
        let groups = Vec::from_iter((0..self.labels.len()).map(|_| OnceLock::new()));
        let texts = source.texts.as_ref();
        let finish = |slot: u32, mut profile: Profile, part: &mut Part| {
            part.finished.merge(&profile);
            groups[slot as usize].get_or_init(|| profile.figures(texts));
            part.population.add(slot, profile.into_finite());
        };
        let profile_run = |run: &[u32]| {
            let (mut part, mut add) = (Part::default(), source.reader());
            let slot_of = |series: &u32| self.slots.of_row[*series as usize];
            for members in run.chunk_by(|a, b| slot_of(a) == slot_of(b)) {
                let (slot, mut profile) = (slot_of(&members[0]), Profile::default());
                for &series in members {
                    cancel.check()?;
                    add(series as usize, &mut profile)?;
                }
                match (slot as usize) < groups.len()
                    && members.len() == sizes[slot as usize] as usize
                {
                    true => finish(slot, profile, &mut part),
                    false => part.unfinished.push((slot, profile)),
                }
            }
            Ok(part)
        };
        let length = order.len().div_ceil(rayon::current_num_threads() * PARTS_PER_THREAD).max(1);
        let parts: Vec<Part> =
            order.par_chunks(length).map(profile_run).collect::<Result<_, ExecError>>()?;

        let (mut all, pool_slot) = (Part::joined(parts), groups.len() as u32);
        let mut pool = all.unfinished.pop_if(|(slot, _)| *slot == pool_slot).unwrap_or_default().1;
        for (slot, profile) in std::mem::take(&mut all.unfinished) {
            finish(slot, profile, &mut all);
        }
        let Part { finished: mut total, mut population, .. } = all;
        total.merge(&pool);
        if !self.is_grouped {
            pool = Profile::default();
        }
        let overflow = pool.figures(texts);
        population.add(pool_slot, pool.into_finite());
        let rests = population.rests(groups.iter().map(OnceLock::get), &overflow);
        let skipped_histograms = total.skipped_histograms;
        Ok(Profiled { total: total.figures(texts), groups, rests, overflow, skipped_histograms })
    }
}

impl Part {
    /// Of consecutive runs. Each slot is then whole.
    fn joined(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.finished.merge(&part.finished);
            all.population.merge(part.population);
            for (slot, profile) in part.unfinished {
                match all.unfinished.last_mut() {
                    Some((last, earlier)) if *last == slot => earlier.merge(&profile),
                    _ => all.unfinished.push((slot, profile)),
                }
            }
        }
        all
    }
}
