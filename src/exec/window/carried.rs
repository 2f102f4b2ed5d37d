//! Long windows that are asked for again and again, each time a little later, as a rule's are.
//!
//! Most of such a window is the same as before. So each series' *middle* is reduced once, and from
//! then on only the samples on either side of it are read. It is reduced anew once the window has
//! slid past its start, or a write or a deletion has touched it.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::Windowed;
use crate::exec::{Evaluator, Reader, Result, Row, Rows, Scope, Source};
use crate::grid::Watch;
use crate::ir::{Edges, Intent, Node, NodeId, Window};
use crate::kernel::{Change, Extrapolation, MISSING, Max, Min, Series, Sum, all_below, reduce};
use crate::model::{METRIC_NAME, MatchOp, Millis, Samples, TimeRange};
use crate::store::Selection;

/// Below this, decoding a window costs little more than finding its two ends.
const SHORTEST_WINDOW: Millis = Millis::hours(6);
/// How far a window slides before its middle is reduced anew, and so the length of both its ends.
const SLIDE: Millis = Millis::hours(2);
/// A middle ends so long before its window does, or every sample that came late would outdate it.
const LATENESS: Millis = Millis::minutes(15);
/// Nanoseconds to find and read both ends of a series.
const COST_OF_ENDS: usize = 2000;
/// A window whose width or offset is computed may be another each time.
const MOST_WINDOWS: usize = 64;
/// No sum of values below this can overflow.
const LARGEST: f64 = 1e100;

/// What one query keeps from one evaluation to the next: about 80 bytes for each long series.
#[derive(Default)]
pub struct Carried(Mutex<HashMap<(String, Window, Fold), Kept>>);

impl fmt::Debug for Carried {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Carried")
    }
}

struct Kept {
    watch: Watch,
    middles: Arc<Middles>,
}

pub(super) struct Middles {
    range: TimeRange,
    fold: Fold,
    /// By fingerprint. `None` for a series that only the plain operator can deal with.
    parts: RwLock<HashMap<u64, Option<Part>>>,
}

/// What a function needs of a run of samples, beside its ends and their count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fold {
    Sum,
    Min,
    Max,
    /// The sum of the values from which a counter fell.
    Falls,
}

/// Some consecutive samples of one series, at least one.
#[derive(Clone, Copy)]
struct Part {
    first: (Millis, f64),
    last: (Millis, f64),
    count: usize,
    folded: f64,
}

/// The middles of a window, if the query carries any. This must be called before the series are
/// selected, so that a change which the selection misses is known the next time.
pub(super) fn middles(
    evaluator: &Evaluator<'_>,
    (input, window, intent): (NodeId, &Window, &Intent),
    scope: &Scope,
) -> Option<Arc<Middles>> {
    let carried = evaluator.environment.carried?;
    let is_suited = scope.steps.count == 1
        && window.width >= SHORTEST_WINDOW
        && window.edges == Edges::Plain
        && !scope.features().start_timestamps;
    let fold = Fold::of(intent).filter(|_| is_suited)?;
    let Node::Scan { matchers } = &evaluator.plan.dag[input] else { return None };
    let name =
        matchers.iter().find(|own| own.name() == METRIC_NAME && own.op() == MatchOp::Equal)?;
    let (reach, key) = (window.reach(scope.steps), (name.value().into(), *window, fold));

    let mut carried = carried.0.lock();
    if carried.len() > MOST_WINDOWS {
        carried.clear();
    }
    if let Some(Kept { watch, middles }) = carried.get(&key) {
        let is_recent = reach.last - middles.range.last <= SLIDE + LATENESS;
        if !watch.take().overlaps(middles.range) && reach.covers(middles.range) && is_recent {
            return Some(middles.clone());
        }
    }
    let watch = evaluator.environment.grids.watch(name.value())?;
    let range = TimeRange::new(reach.first + SLIDE, reach.last - LATENESS);
    let middles = Arc::new(Middles { range, fold, parts: RwLock::default() });
    carried.insert(key, Kept { watch, middles: middles.clone() });
    Some(middles)
}

impl Middles {
    pub fn rows(self: Arc<Self>, windowed: Windowed) -> Rows {
        let Some(selection) = windowed.series.selection().cloned() else {
            return windowed.into_rows();
        };
        let is_known = !self.parts.read().is_empty();
        let cost = if is_known { COST_OF_ENDS } else { windowed.series.cost() };
        let reach = windowed.window.reach(windowed.scope.steps);
        let labels = windowed.series.labels.clone();
        Rows::new(labels, cost, Carrying { windowed, selection, reach, middles: self })
    }
}

struct Carrying {
    windowed: Windowed,
    selection: Arc<Selection>,
    reach: TimeRange,
    middles: Arc<Middles>,
}

impl Source for Carrying {
    fn reader(&self) -> Result<Reader<'_>> {
        let Self { windowed, selection, reach, middles } = self;
        let (mut plain, mut whole) = (windowed.reader()?, windowed.series.reader()?);
        let ([mut before, mut after], mut pace) =
            ([selection.reader(), selection.reader()], windowed.scope.pace());
        let (fold, mut buffer) = (middles.fold, Samples::default());
        let mut parts_of = move |index: usize| -> Result<Option<[Option<Part>; 3]>> {
            let fingerprint = selection.fingerprint(index);
            let known = middles.parts.read().get(&fingerprint).copied();
            let Some(middle) = known else {
                let floats = plain_floats(whole.read(index)?, &mut buffer);
                let parts = floats.map(|floats| fold.split(floats, middles.range));
                // A series with nothing in the middle is short, and is read whole each time.
                if let None | Some([_, Some(_), _]) = parts {
                    middles.parts.write().insert(fingerprint, parts.and_then(|parts| parts[1]));
                }
                return Ok(parts);
            };
            let Some(middle) = middle else { return Ok(None) };
            let head = before.read(index, TimeRange::new(reach.first, middle.first.0))?;
            let tail = after.read(index, TimeRange::new(middle.last.0 + Millis(1), reach.last))?;
            let count = head.values.len() + tail.values.len();
            windowed.scope.count_samples(count as u64);
            pace.tick(count)?;
            // Retention hides the oldest samples first, and may be doing that just now.
            let is_intact = head.times.last() == Some(&middle.first.0);
            let ends = [(head, 1), (tail, 0)].map(|(samples, shared)| {
                let floats = plain_floats(samples, &mut buffer).filter(|_| is_intact)?;
                Some(fold.part(floats, 0..floats.times.len().checked_sub(shared)?))
            });
            Ok(ends[0].zip(ends[1]).map(|(head, tail)| [head, Some(middle), tail]))
        };
        Ok(Box::new(move |index, row: &mut Row| {
            let Some(parts) = parts_of(index)? else { return plain(index, row) };
            let all = parts.into_iter().flatten().reduce(|a, b| fold.join(a, b));
            row.histograms.clear();
            row.floats[0] = all.map_or(MISSING, |all| all.finish(&windowed.intent, *reach));
            Ok(())
        }))
    }
}

/// Unless there are histograms, or floats whose sums depend on their order by more than rounding.
fn plain_floats<'a>(samples: &'a Samples, buffer: &'a mut Samples) -> Option<Series<'a>> {
    let floats = Series { starts: &[], ..samples.into() }.without_stale_markers(buffer);
    (samples.histograms.is_empty() && all_below(floats.values, LARGEST)).then_some(floats)
}

impl Fold {
    fn of(intent: &Intent) -> Option<Self> {
        Some(match intent {
            Intent::Sum | Intent::Mean | Intent::Count => Self::Sum,
            Intent::Min => Self::Min,
            Intent::Max => Self::Max,
            Intent::Rate | Intent::Increase => Self::Falls,
            _ => return None,
        })
    }

    /// The parts before, within and after `middle`.
    fn split(self, floats: Series<'_>, middle: TimeRange) -> [Option<Part>; 3] {
        let start = floats.times.partition_point(|&time| time < middle.first);
        let end = floats.times.partition_point(|&time| time <= middle.last);
        [0..start, start..end, end..floats.times.len()].map(|run| self.part(floats, run))
    }

    fn part(self, floats: Series<'_>, run: std::ops::Range<usize>) -> Option<Part> {
        let (times, values) = (&floats.times[run.clone()], &floats.values[run]);
        let (first, last) =
            ((*times.first()?, *values.first()?), (*times.last()?, *values.last()?));
        let folded = match self {
            Self::Sum => reduce::<Sum>(values).value(),
            Self::Min => reduce::<Min>(values).0,
            Self::Max => reduce::<Max>(values).0,
            Self::Falls => {
                let mut resets = Vec::new();
                Series { times, values, starts: &[], times_version: 0 }.find_resets(&mut resets);
                resets.iter().map(|&reset| values[reset as usize - 1]).sum()
            }
        };
        Some(Part { first, last, count: values.len(), folded })
    }

    fn join(self, earlier: Part, later: Part) -> Part {
        let both = [earlier.folded, later.folded];
        let folded = match self {
            Self::Min => reduce::<Min>(&both).0,
            Self::Max => reduce::<Max>(&both).0,
            Self::Falls if later.first.1 < earlier.last.1 => both[0] + earlier.last.1 + both[1],
            Self::Falls | Self::Sum => both[0] + both[1],
        };
        Part { first: earlier.first, last: later.last, count: earlier.count + later.count, folded }
    }
}

impl Part {
    /// The function's value, where these are all the samples in `window`.
    fn finish(self, intent: &Intent, window: TimeRange) -> f64 {
        let Self { first, last, count, folded } = self;
        let change = match intent {
            Intent::Count => return count as f64,
            Intent::Mean => return folded / count as f64,
            Intent::Rate | Intent::Increase if count < 2 => return MISSING,
            Intent::Rate => Change::Rate,
            Intent::Increase => Change::Increase,
            _ => return folded,
        };
        let (width, increase) = (window.last - window.first + Millis(1), last.1 - first.1 + folded);
        let extrapolation = Extrapolation::new(first.0, last.0, count, window.last, width);
        increase
            * (extrapolation.stopped_at_zero(first.1, increase).factor() / change.divisor(width))
    }
}
