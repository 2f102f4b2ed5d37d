//! What one entry knows: the results of its evaluations, less the steps that have changed since.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use prometheus_client::metrics::gauge::Gauge;

use crate::exec::Frame;
use crate::grid::Watch;
use crate::ir::steps_seeing;
use crate::kernel::{MISSING, is_missing};
use crate::model::{Budget, Labels, Millis, OverBudget, Reservation, Steps, TimeRange};

/// Exact rows, and how they came about.
pub(super) struct Evaluation<'a> {
    pub frame: &'a Frame,
    pub remarks: BTreeSet<String>,
    pub samples: u64,
    /// All the steps of the query that they were for.
    pub asked: Steps,
}

/// What an entry knows of some steps.
pub(super) struct Recalled {
    pub labels: Vec<Labels>,
    /// For each row, a step and its values from there on. Most series of a long range live briefly.
    pub values: Vec<(usize, Vec<f64>)>,
    pub is_known: Vec<bool>,
    pub remarks: BTreeSet<String>,
    /// About how many went into the known steps.
    pub samples: u64,
    _held: Reservation,
}

pub(super) struct Kept {
    watches: Vec<Watch>,
    /// Around a step's time, the times that it can see.
    sight: TimeRange,
    labels: Vec<Labels>,
    rows: HashMap<Labels, u32>,
    runs: Vec<Run>,
    /// The metrics that went into a rate and are not named like counters.
    remarks: BTreeSet<String>,
    /// The steps and samples of the longest evaluation, which tell what a step stands in for.
    longest_run: (usize, u64),
    longest_span: Millis,
    pub last_use: u64,

    pub bytes: u64,
    total_bytes: Gauge,
}

/// One evaluation's result.
struct Run {
    steps: Steps,
    is_valid: Vec<bool>,
    /// Each row's number, and the steps for which it has the next of the values.
    rows: Vec<(u32, Range<u32>)>,
    values: Vec<f64>,
}

impl Run {
    /// Its valid steps that are among `asked`, each with its index there.
    fn shared_with(&self, asked: Steps) -> impl Iterator<Item = (usize, usize)> {
        let within = self.steps.within(TimeRange::new(asked.start, asked.last()));
        within.filter(|&own| self.is_valid[own]).filter_map(move |own| {
            let since = (self.steps.time(own) - asked.start).0;
            (since % asked.interval.0 == 0).then_some((own, (since / asked.interval.0) as usize))
        })
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.is_valid.len()
            + size_of_val(&*self.rows)
            + size_of_val(&*self.values)
    }
}

impl Kept {
    pub fn new(watches: Vec<Watch>, sight: TimeRange, total_bytes: Gauge) -> Self {
        let (labels, rows, runs, remarks, longest_span, last_use, bytes) = Default::default();
        let longest_run = (1, 0);
        Self {
            watches,
            sight,
            labels,
            rows,
            runs,
            remarks,
            longest_run,
            longest_span,
            last_use,
            bytes,
            total_bytes,
        }
    }

    /// How many of these steps it knows.
    pub fn known(&mut self, steps: Steps) -> usize {
        self.forget_changed();
        let mut is_known = vec![false; steps.count];
        let shared = self.runs.iter().flat_map(|run| run.shared_with(steps));
        shared.filter(|&(_, step)| !std::mem::replace(&mut is_known[step], true)).count()
    }

    pub fn recall(
        &mut self,
        steps: Steps,
        now: u64,
        budget: &Budget,
    ) -> Result<Recalled, OverBudget> {
        self.last_use = now;
        self.forget_changed();
        let (mut is_known, mut held) = (vec![false; steps.count], budget.reserve(0)?);
        let (mut places, mut labels, mut values) =
            (vec![None; self.labels.len()], Vec::new(), Vec::new());
        for run in &self.runs {
            let is_new = |&(_, step): &(_, usize)| !std::mem::replace(&mut is_known[step], true);
            let shared = Vec::from_iter(run.shared_with(steps).filter(is_new));
            let mut rest = &run.values[..];
            for (row, span) in run.rows.iter().take_while(|_| !shared.is_empty()) {
                let (own, first) =
                    (rest.split_off(..span.len()).unwrap_or_default(), span.start as usize);
                let [from, to] = [span.start, span.end]
                    .map(|step| shared.partition_point(|&(own, _)| own < step as usize));
                if from == to {
                    continue;
                }
                let place = *places[*row as usize].get_or_insert(values.len());
                let (head, tail) = (shared[from], shared[to - 1]);
                if place == values.len() {
                    labels.push(self.labels[*row as usize].clone());
                    values.push((head.1, Vec::new()));
                }
                let out = widen(&mut values[place], head.1..tail.1 + 1, &mut held)?;
                if [tail.0 - head.0, tail.1 - head.1] == [to - 1 - from; 2] {
                    out.copy_from_slice(&own[head.0 - first..=tail.0 - first]);
                } else {
                    for &(at, step) in &shared[from..to] {
                        out[step - head.1] = own[at - first];
                    }
                }
            }
        }
        let has_values = values.iter().flat_map(|(_, own)| own).any(|&value| !is_missing(value));
        let remarks = self.remarks.iter().filter(|_| has_values).cloned().collect();
        let known = is_known.iter().filter(|&&is_known| is_known).count() as u64;
        let samples = self.longest_run.1.saturating_mul(known).div_ceil(self.longest_run.0 as u64);
        Ok(Recalled { labels, values, is_known, remarks, samples, _held: held })
    }

    /// Takes rows, less the steps that see what the `watches` saw while they were evaluated.
    pub fn keep(&mut self, evaluation: Evaluation<'_>, watches: &[Watch], now: u64) {
        let Evaluation { frame, remarks, samples, asked } = evaluation;
        let (steps, rows) =
            (frame.steps, frame.rows.iter().enumerate().filter(|(_, row)| !row.is_empty()));
        let rows = rows.map(|(at, row)| (frame.labels.labels(at), row.span().start, row.floats()));
        self.last_use = now;
        let mut run =
            Run { steps, is_valid: vec![true; steps.count], rows: Vec::new(), values: Vec::new() };
        let rows = Vec::from_iter(rows);
        run.values.reserve_exact(rows.iter().map(|(.., values)| values.len()).sum());
        run.rows.reserve_exact(rows.len());
        for (labels, first, values) in rows {
            run.rows.push((self.row(labels), first as u32..(first + values.len()) as u32));
            run.values.extend_from_slice(values);
        }
        self.forget_changed();
        // A dashboard may be scrolled back a little, and share the entry with a shorter one.
        self.longest_span = self.longest_span.max(asked.last() - asked.start);
        let oldest = asked.last() - self.longest_span * 2;
        self.runs.retain(|run| run.steps.last() >= oldest);
        self.runs.push(run);
        watches.iter().for_each(|watch| self.forget(watch.seen()));
        self.remarks.extend(remarks);
        self.longest_run = self.longest_run.max((steps.count, samples));
        self.recount();
    }

    fn row(&mut self, labels: Labels) -> u32 {
        *self.rows.entry(labels).or_insert_with_key(|labels| {
            self.labels.push(labels.clone());
            self.labels.len() as u32 - 1
        })
    }

    fn forget_changed(&mut self) {
        for changed in Vec::from_iter(self.watches.iter().map(Watch::take)) {
            self.forget(changed);
        }
    }

    fn forget(&mut self, changed: TimeRange) {
        if !changed.is_empty() {
            let seeing = steps_seeing(changed, self.sight);
            self.runs.retain_mut(|run| {
                run.is_valid[run.steps.within(seeing)].fill(false);
                run.is_valid.contains(&true)
            });
        }
    }

    fn recount(&mut self) {
        let labels =
            self.labels.iter().map(|labels| 2 * (labels.as_bytes().len() + size_of::<Labels>()));
        let bytes = labels.chain(self.runs.iter().map(Run::bytes)).sum::<usize>() as u64;
        self.total_bytes.inc_by(bytes as i64 - std::mem::replace(&mut self.bytes, bytes) as i64);
    }
}

/// The row's values at these steps, for which it makes room.
fn widen<'a>(
    (first, values): &'a mut (usize, Vec<f64>),
    steps: Range<usize>,
    held: &mut Reservation,
) -> Result<&'a mut [f64], OverBudget> {
    let before = first.saturating_sub(steps.start);
    let length = (steps.end + before - *first).max(before + values.len());
    held.grow((length - values.len()) * size_of::<f64>())?;
    values.reserve_exact(length - values.len());
    values.splice(..0, std::iter::repeat_n(MISSING, before));
    values.resize(length, MISSING);
    *first -= before;
    Ok(&mut values[steps.start - *first..steps.end - *first])
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.total_bytes.dec_by(self.bytes as i64);
    }
}
