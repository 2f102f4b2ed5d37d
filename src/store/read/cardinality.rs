//! What the active series are made of.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::View;
use super::labels::or_all;
use crate::codec::Packing;
use crate::model::{METRIC_NAME, Matcher, Millis, TimeRange};
use crate::store::head::Head;
use crate::store::index::Table;

/// As `/api/v1/status/tsdb` shows it. Rankings start with the greatest.
#[derive(Clone, Debug)]
pub struct Cardinality {
    pub series: u64,
    pub label_pairs: u64,
    pub pages: u64,
    pub range: TimeRange,
    pub series_by_metric: Vec<(String, u64)>,
    pub values_by_label: Vec<(String, u64)>,
    pub bytes_by_label: Vec<(String, u64)>,
    /// Named `label=value`.
    pub series_by_pair: Vec<(String, u64)>,
}

/// The last answer for all series, which holds until the head gains a series or is flushed.
#[derive(Default)]
pub struct CardinalityCache(Mutex<Option<Cached>>);

struct Cached {
    head: Weak<Head>,
    /// The view's floor, and the length of the rankings.
    asked: (Millis, usize),
    counted: Cardinality,
}

impl CardinalityCache {
    pub fn get(&self, view: &View, selectors: &[Vec<Matcher>], limit: usize) -> Cardinality {
        let (mut samples, mut range) = (0, TimeRange::EMPTY);
        let counted = if selectors.is_empty() {
            let (mut cache, asked) = (self.0.lock(), (view.floor, limit));
            cache.take_if(|own| {
                own.head.as_ptr() != Arc::as_ptr(&view.active) || own.asked != asked
            });
            let cached = cache.get_or_insert_with(|| {
                let counted = count(view, or_all(&[]), limit, |_| {});
                Cached { head: Arc::downgrade(&view.active), asked, counted }
            });
            let extent = view.active.extent.lock();
            (samples, range) = (extent.samples, extent.range);
            cached.counted.clone()
        } else {
            count(view, selectors, limit, |slot| {
                let run = view.active.run(slot).lock();
                (samples, range) = (samples + run.samples(), range.hull(run.span()));
            })
        };
        let pages = samples / Packing::Fast.page_samples() as u64 + counted.series;
        Cardinality { pages, range, ..counted }
    }
}

/// Shows `visit` the slot of each series that it counts.
fn count(
    view: &View,
    selectors: &[Vec<Matcher>],
    limit: usize,
    mut visit: impl FnMut(u32),
) -> Cardinality {
    // For each index, label and code, how many series have it.
    let mut counts = Vec::from_iter(view.active.indexes().map(|index| {
        let zeros = |label| vec![0; index.values(label).size() as usize];
        Vec::from_iter((0..index.names.size()).map(zeros))
    }));
    let mut series = 0;
    view.visit_active(selectors, view.visible(TimeRange::ALL), |position, _, table, rows| {
        series += rows.len() as u64;
        rows.iter().for_each(|&row| visit(table.locator(row) as u32));
        tally(table, rows, &mut counts[position]);
    });
    let mut labels = foldhash::HashMap::<_, Vec<_>>::default();
    for (index, counts) in view.active.indexes().zip(counts) {
        for (series, label) in counts.into_iter().zip(0..) {
            let (values, known) =
                (index.values(label), labels.entry(index.names.get(label)).or_default());
            let first = known.is_empty();
            let used = |code: u32| {
                let series = series.get(code as usize).filter(|series| **series > 0)?;
                Some((values.get(code), *series))
            };
            known.extend(values.sorted_codes().filter_map(used));
            if !first {
                add_up(known);
            }
        }
    }
    labels.retain(|_, values| !values.is_empty());
    let by_label = |measure: fn(&str, &(&str, u64)) -> u64| {
        let total = |name, values: &[_]| values.iter().map(|value| measure(name, value)).sum();
        top(labels.iter().map(|(&name, values)| (name, total(name, values))), limit, str::to_owned)
    };
    let pairs = labels.iter().flat_map(|(&name, values)| {
        values.iter().map(move |&(value, series)| ((name, value), series))
    });
    Cardinality {
        series,
        label_pairs: labels.values().map(|values| values.len() as u64).sum(),
        pages: 0,
        range: TimeRange::EMPTY,
        series_by_metric: top(
            labels.get(METRIC_NAME).into_iter().flatten().copied(),
            limit,
            str::to_owned,
        ),
        values_by_label: by_label(|_, _| 1),
        // As Prometheus counts them: what the pairs would take if each series held its own.
        bytes_by_label: by_label(|name, (value, series)| {
            (name.len() + value.len() + 2) as u64 * series
        }),
        series_by_pair: top(pairs, limit, |(name, value)| format!("{name}={value}")),
    }
}

/// Merges two sorted runs of counts.
fn add_up(counts: &mut Vec<(&str, u64)>) {
    counts.sort_by_key(|(value, _)| *value);
    counts.dedup_by(|later, kept| {
        let same = later.0 == kept.0;
        kept.1 += if same { later.1 } else { 0 };
        same
    });
}

/// Adds rows to the count of series for each label and code.
fn tally(table: &Table<'_>, rows: &[u32], counts: &mut [Vec<u64>]) {
    for (label, codes) in &table.labels {
        let (rows, each) = if codes.is_constant() { (&rows[..1], rows.len()) } else { (rows, 1) };
        for &row in rows {
            if let Some(count) = counts[*label as usize].get_mut(codes.code(row) as usize) {
                *count += each as u64;
            }
        }
    }
}

fn top<T: Ord>(
    counts: impl Iterator<Item = (T, u64)>,
    limit: usize,
    name: impl Fn(T) -> String,
) -> Vec<(String, u64)> {
    let mut ranked = Vec::from_iter(counts.map(|(item, count)| (Reverse(count), item)));
    if limit < ranked.len() {
        ranked.select_nth_unstable(limit);
        ranked.truncate(limit);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(Reverse(count), item)| (name(item), count)).collect()
}
