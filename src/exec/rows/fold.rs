//! Streaming rows into a state for each group, on every core.

use super::{Row, Rows};
use crate::exec::{Groups, Meter, Result, Scope};

/// The states that one thread has open at once should fit its L2 cache.
const BAND_BYTES: usize = 512 << 10;
/// With this many rows to a state, opening and merging it costs little beside reading them.
const ROWS_PER_STATE: usize = 8;

/// A reduction of a group's rows that can be done in parts.
pub trait Fold: Sync {
    type State: Send;
    type Output: Send;

    /// What the state of a group of so many rows takes. Anything beyond goes on the meter.
    fn bytes(&self, members: usize) -> usize;
    /// What the state takes for `here` of those rows.
    fn bytes_of_part(&self, members: usize, _here: usize) -> usize {
        self.bytes(members)
    }
    fn open(&self, members: usize) -> Self::State;
    /// A state for `here` of the group's rows.
    fn open_part(&self, members: usize, _here: usize) -> Self::State {
        self.open(members)
    }
    /// Takes in the row with this index, and may spoil it.
    fn add(
        &self,
        state: &mut Self::State,
        index: usize,
        row: &mut Row,
        meter: &mut Meter,
    ) -> Result<()>;
    /// Takes in the state of later rows.
    fn merge(&self, state: &mut Self::State, later: Self::State, meter: &mut Meter) -> Result<()>;
    /// `row` is scratch space.
    fn finish(&self, state: Self::State, row: &mut Row, meter: &mut Meter) -> Result<Self::Output>;
}

/// What one thread made of a run of rows.
struct Part<F: Fold> {
    finished: Vec<(u32, F::Output)>,
    /// The groups that have rows in other runs too.
    unfinished: Vec<(u32, F::State)>,
    meter: Meter,
}

impl Rows {
    /// One output for each group, and the memory that they take. The same input is always split
    /// and merged in the same way, so that sums come out the same to the last bit.
    pub fn fold<F: Fold>(
        &self,
        groups: &Groups,
        fold: &F,
        scope: &Scope,
    ) -> Result<(Vec<F::Output>, Meter)> {
        let mut meter = scope.meter()?;
        meter.charge(
            self.len() * 3 * size_of::<u32>() + groups.count * 2 * size_of::<F::Output>(),
        )?;
        let sizes = groups.sizes();
        let (order, bands) = reading_order(groups, &sizes, fold);
        // Each run opens a band's worth of states that must be merged afterwards.
        let enough = self.len() * bands / (ROWS_PER_STATE * groups.count).max(1);
        let parts =
            scope.run_split(self.len(), self.cost + scope.steps.count / 2, enough, |run| {
                self.fold_run(&order[run], groups, &sizes, fold, scope)
            })?;

        let mut outputs = Vec::from_iter(sizes.iter().map(|_| None));
        let mut unfinished = Vec::new();
        for part in parts {
            part.finished
                .into_iter()
                .for_each(|(group, output)| outputs[group as usize] = Some(output));
            unfinished.extend(part.unfinished);
            meter.absorb(part.meter);
        }
        for part in finish_shared(unfinished, &sizes, fold, scope)? {
            part.finished
                .into_iter()
                .for_each(|(group, output)| outputs[group as usize] = Some(output));
            meter.absorb(part.meter);
        }
        let mut row = Row::new(scope)?;
        let or_empty = |output: Option<_>| {
            output.map_or_else(|| fold.finish(fold.open(0), &mut row, &mut meter), Ok)
        };
        Ok((outputs.into_iter().map(or_empty).collect::<Result<_>>()?, meter))
    }

    fn fold_run<F: Fold>(
        &self,
        run: &[u32],
        groups: &Groups,
        sizes: &[u32],
        fold: &F,
        scope: &Scope,
    ) -> Result<Part<F>> {
        let group_of = |row: &u32| groups.of_row[*row as usize];
        let lowest = run.iter().map(group_of).min().unwrap_or(0);
        let span = run.iter().map(group_of).max().map_or(0, |highest| highest - lowest + 1);
        let (mut finished, mut meter) = (Vec::new(), scope.meter()?);
        meter.charge(span as usize * size_of::<(u32, Option<F::State>)>())?;
        let mut open = Vec::from_iter((0..span).map(|_| (0, None)));
        // How many of each group's rows are still to come here.
        run.iter().for_each(|row| open[(group_of(row) - lowest) as usize].0 += 1);
        let is_whole = Vec::from_iter(
            open.iter().zip(&sizes[lowest as usize..]).map(|(own, all)| own.0 == *all),
        );
        self.for_each(run.iter().map(|&row| row as usize), scope, |index, row| {
            let group = groups.of_row[index];
            let (members, place) = (sizes[group as usize] as usize, (group - lowest) as usize);
            let (to_come, slot) = &mut open[place];
            if slot.is_none() {
                meter.charge(fold.bytes_of_part(members, *to_come as usize))?;
            }
            let state = slot.get_or_insert_with(|| fold.open_part(members, *to_come as usize));
            fold.add(state, index, row, &mut meter)?;
            *to_come -= 1;
            if let Some(state) = slot.take_if(|_| *to_come == 0 && is_whole[place]) {
                finished.push((group, fold.finish(state, row, &mut meter)?));
                meter.refund(fold.bytes(members));
            }
            Ok(())
        })?;
        let unfinished =
            (lowest..).zip(open).filter_map(|(group, (_, state))| Some((group, state?)));
        Ok(Part { finished, unfinished: unfinished.collect(), meter })
    }
}

/// Rows are cheapest to read in their own order, but then all groups are open at once. So groups
/// are cut into bands whose states fit the cache, and rows are read band by band.
/// Gives that order and the number of bands.
fn reading_order(groups: &Groups, sizes: &[u32], fold: &impl Fold) -> (Vec<u32>, usize) {
    let (mut band, mut bytes) = (0, 0usize);
    let bands = Vec::from_iter(sizes.iter().map(|&members| {
        let own = fold.bytes(members as usize);
        if bytes > 0 && bytes.saturating_add(own) > BAND_BYTES {
            (band, bytes) = (band + 1, 0);
        }
        bytes += own;
        band
    }));
    if band == 0 {
        return ((0..groups.of_row.len() as u32).collect(), 1);
    }
    let of_row = groups.of_row.iter().map(|&group| bands[group as usize]).collect();
    let count = band as usize + 1;
    (Groups { of_row, count }.members().into_rows(), count)
}

/// Merges and finishes the groups that were split between runs, given in the order of the runs.
fn finish_shared<F: Fold>(
    mut states: Vec<(u32, F::State)>,
    sizes: &[u32],
    fold: &F,
    scope: &Scope,
) -> Result<Vec<Part<F>>> {
    states.sort_by_key(|(group, _)| *group);
    let bytes = states.iter().map(|(group, _)| fold.bytes(sizes[*group as usize] as usize));
    let runs = scope.split(states.len(), bytes.max().unwrap_or(0) / 8);
    // Each job takes whole groups.
    let mut jobs = Vec::new();
    for run in runs.iter().rev() {
        if let Some(&(first_group, _)) = states.get(run.start) {
            jobs.push(states.split_off(states.partition_point(|(group, _)| *group < first_group)));
        }
    }
    scope.run_all(jobs, |job| {
        let (mut finished, mut meter, mut row) = (Vec::new(), scope.meter()?, Row::new(scope)?);
        let mut states = job.into_iter().peekable();
        while let Some((group, mut state)) = states.next() {
            while let Some((_, later)) = states.next_if(|(next, _)| *next == group) {
                fold.merge(&mut state, later, &mut meter)?;
            }
            finished.push((group, fold.finish(state, &mut row, &mut meter)?));
        }
        Ok(Part { finished, unfinished: Vec::new(), meter })
    })
}
