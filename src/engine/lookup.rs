//! What the index knows of the series that exist for a caller. Each list is charged to the
//! caller's memory before it is made.

use std::collections::{BTreeMap, HashMap};

use super::{ApiError, Held, View};
use crate::model::{Exemplar, Labels, METRIC_NAME, Matcher, Metadata, Reservation, Restriction};
use crate::model::{Millis, TimeRange};
use crate::store::{Estimate, Selection, TableLabel};

/// What a family's series may add to its name.
const SUFFIXES: [&str; 9] =
    ["", "_total", "_bucket", "_count", "_sum", "_created", "_info", "_gcount", "_gsum"];

type Found<T> = Result<Held<T>, ApiError>;

impl View {
    /// The union of `selectors`, with each series once. It counts as a use of their metrics.
    pub fn select(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Selection, ApiError> {
        if selectors.is_empty() {
            return Ok(Selection::default());
        }
        let selectors = self.narrow(selectors)?;
        let selection = self.engine.store().select_any(&selectors, range)?;
        self.engine.queried.note(&self.seen, selectors, range);
        Ok(selection)
    }

    /// What [`select`](Self::select) would find, with a series that several accept counted for each.
    pub fn estimate(&self, selectors: &[Vec<Matcher>], range: TimeRange) -> Estimate {
        let narrowed = self.narrow(selectors).ok().filter(|_| !selectors.is_empty());
        let store = self.engine.store();
        let each = narrowed.iter().flatten().map(|selector| store.estimate(selector, range));
        each.fold(Estimate::default(), |sum, own| Estimate {
            series: sum.series + own.series,
            samples: sum.samples + own.samples,
        })
    }

    /// From the oldest sample to the newest. A restricted caller is not told of others' times.
    pub fn time_range(&self) -> TimeRange {
        self.whole().map_or(TimeRange::ALL, |engine| engine.store().time_range())
    }

    /// Sorted, over the union of the selectors; over all series if there is none.
    pub fn label_names(&self, selectors: &[Vec<Matcher>], range: TimeRange) -> Found<Vec<String>> {
        let (store, selectors) = (self.engine.store(), self.narrow(selectors)?);
        self.hold(|memory| store.label_names_within(&selectors, range, charging(memory)))
    }

    /// The first `limit` in sorted order.
    pub fn label_values(
        &self,
        name: &str,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
    ) -> Found<Vec<String>> {
        let (store, selectors) = (self.engine.store(), self.narrow(selectors)?);
        self.hold(|held| store.label_values_within(name, &selectors, range, limit, charging(held)))
    }

    /// Visits the union of the selectors, or any `limit` series of it, as rows of tables of labels.
    pub fn series(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
        visit: impl FnMut(&[TableLabel<'_>], &[u32]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        self.engine.store().try_series(&self.narrow(selectors)?, range, limit, visit)
    }

    /// By labels and then by time.
    pub fn exemplars(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Found<Vec<(Labels, Vec<Exemplar>)>> {
        let (store, selectors) = (self.engine.store(), self.narrow(selectors)?);
        self.hold(|memory| store.exemplars_within(&selectors, range, charging(memory)))
    }

    /// What senders have said about one metric family, or about all. A restricted caller hears it
    /// only if it has series of that family which the sender could have written.
    pub fn metadata(&self, family: Option<&str>) -> Found<BTreeMap<String, Vec<Metadata>>> {
        self.hold(|memory| {
            let mut families = BTreeMap::<String, Vec<Metadata>>::new();
            let mut metrics_of_senders = HashMap::new();
            for (key, variants) in self.engine.store().metadata(None) {
                let (name, sender) = Restriction::split_metadata_key(&key);
                if family.is_some_and(|family| family != name) {
                    continue;
                } else if !self.restriction().is_none() {
                    if !metrics_of_senders.contains_key(sender) {
                        metrics_of_senders.insert(sender.to_owned(), self.metrics_within(sender)?);
                    }
                    let metrics = &metrics_of_senders[sender];
                    let exists = |end| metrics.binary_search(&format!("{name}{end}")).is_ok();
                    if !SUFFIXES.iter().any(exists) {
                        continue;
                    }
                }
                let known = families.entry(name.into()).or_default();
                for variant in variants {
                    if !known.contains(&variant) {
                        let text = name.len() + variant.help.len() + variant.unit.len();
                        memory.grow(size_of::<(String, Metadata)>() + text)?;
                        known.push(variant);
                    }
                }
            }
            Ok(families)
        })
    }

    /// How often the caller's targets are scraped, to the second, if their `up` tells.
    pub fn scrape_interval(&self) -> Result<Option<Millis>, ApiError> {
        const TARGETS: usize = 15;
        let range = TimeRange::window(Millis::now(), Millis::minutes(10));
        let up = self.narrow(&[vec![Matcher::equal(METRIC_NAME, "up")]])?;
        let selection = self.engine.store().select_any(&up, range)?;
        let (mut gaps, mut reader) = (Vec::new(), selection.reader());
        for row in (0..selection.len()).step_by(selection.len().div_ceil(TARGETS).max(1)) {
            let newest = reader.read(row, range)?.times.last_chunk().copied();
            gaps.extend(newest.map(|[before, last]| (last - before).as_seconds().round() as i64));
        }
        gaps.sort_unstable();
        Ok(gaps.get(gaps.len() / 2).map(|&seconds| Millis::seconds(seconds.max(1))))
    }

    /// The sorted names of the caller's series that these selectors, in JSON, accept.
    fn metrics_within(&self, selectors: &str) -> Found<Vec<String>> {
        match serde_json::from_str::<Vec<Vec<Matcher>>>(selectors) {
            Ok(selectors) => self.label_values(METRIC_NAME, &selectors, TimeRange::ALL, None),
            Err(_) => self.hold(|_| Ok(Vec::new())),
        }
    }

    pub(super) fn hold<T>(
        &self,
        make: impl FnOnce(&mut Reservation) -> Result<T, ApiError>,
    ) -> Found<T> {
        let mut memory = self.budget().reserve(0)?;
        Ok(Held { value: make(&mut memory)?, memory })
    }
}

fn charging(memory: &mut Reservation) -> impl FnMut(usize) -> Result<(), ApiError> {
    |bytes| Ok(memory.grow(bytes)?)
}
