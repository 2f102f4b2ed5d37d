//! What the active series are made of.

use std::cmp::Reverse;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::codec::Packing;
use crate::model::{METRIC_NAME, TimeRange};
use crate::store::head::Head;
use crate::store::index::Index;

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

/// The last answer, which holds until the head gains a series or is flushed.
#[derive(Default)]
pub struct CardinalityCache(Mutex<Option<(Weak<Head>, usize, Cardinality)>>);

impl CardinalityCache {
    pub fn get(&self, head: &Arc<Head>, limit: usize) -> Cardinality {
        let mut cache = self.0.lock();
        cache.take_if(|(of, length, _)| of.as_ptr() != Arc::as_ptr(head) || *length != limit);
        let (.., counted) =
            cache.get_or_insert_with(|| (Arc::downgrade(head), limit, count(head, limit)));
        let extent = head.extent.lock();
        let pages = extent.samples / Packing::Fast.page_samples() as u64 + counted.series;
        Cardinality { pages, range: extent.range, ..counted.clone() }
    }
}

fn count(head: &Head, limit: usize) -> Cardinality {
    let mut labels = foldhash::HashMap::<_, Vec<_>>::default();
    for index in head.indexes() {
        for (series, label) in series_by_code(&index).into_iter().zip(0..) {
            let (values, known) =
                (index.values(label), labels.entry(index.names.get(label)).or_default());
            let first = known.is_empty();
            let series = |code: u32| series.get(code as usize).copied().unwrap_or(0);
            known.extend(values.sorted_codes().map(|code| (values.get(code), series(code))));
            if !first {
                add_up(known);
            }
        }
    }
    let by_label = |measure: fn(&str, &(&str, u64)) -> u64| {
        let total = |name, values: &[_]| values.iter().map(|value| measure(name, value)).sum();
        top(labels.iter().map(|(&name, values)| (name, total(name, values))), limit, str::to_owned)
    };
    let pairs = labels.iter().flat_map(|(&name, values)| {
        values.iter().map(move |&(value, series)| ((name, value), series))
    });
    Cardinality {
        series: head.series(),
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

/// For each label and code, how many series have it.
fn series_by_code(index: &Index<'_>) -> Vec<Vec<u64>> {
    let zeros = |label| vec![0; index.values(label).size() as usize];
    let mut counts = Vec::from_iter((0..index.names.size()).map(zeros));
    for table in index.all_tables().map(|number| index.table(number)) {
        for (label, codes) in &table.labels {
            let (rows, each) =
                if codes.is_constant() { (1, table.rows()) } else { (table.rows(), 1) };
            let counts = &mut counts[*label as usize];
            for row in 0..rows {
                if let Some(count) = counts.get_mut(codes.code(row) as usize) {
                    *count += u64::from(each);
                }
            }
        }
    }
    counts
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
