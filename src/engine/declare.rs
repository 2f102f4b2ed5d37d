//! Opens the configuration's dashboards as Grafana would, to learn their grids before anyone asks.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use super::Query;
use super::query::Querier;
use crate::dashboard::{Dashboard, Datasource, DatasourceError, View, When};
use crate::exec::Value;
use crate::grid::{Ask, Question, Recordings};
use crate::model::clock;
use crate::model::{Cancel, Labels, Matcher, Millis, Steps, Summaries, SummaryKind, TimeRange};
use crate::promql::parse_selector;

/// The time picker's usual ranges. The zooms between them are built if there is room.
const RANGES: [Millis; 4] = [Millis::hours(1), Millis::hours(6), Millis::days(1), Millis::days(7)];
/// Variables take their values from so much of the newest data.
const RECENT: Millis = Millis::hours(1);
/// Those values change, and so dashboards are opened again: soon while the store is growing.
const SHORTEST_REST: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(3600);

type Found<T> = Result<T, DatasourceError>;

/// A label, and the selector among whose series its values are wanted.
type Lookup = (String, Option<String>);

pub(super) struct Declared {
    dashboards: Vec<Dashboard>,
    /// When they were last opened, with the store's active series and history at that time.
    opened: Option<(Instant, [u64; 2])>,
}

impl Declared {
    pub fn new(dashboards: Vec<Dashboard>) -> Self {
        Self { dashboards, opened: None }
    }

    /// Tells the grids what the dashboards ask, if that may have changed.
    pub fn refresh(&mut self, querier: &Querier, is_forced: bool, cancel: &Cancel) {
        let stored = querier.store.time_range();
        let history = (stored.last - stored.first).clamp(Millis::ZERO, RECENT);
        let sizes = [querier.store.active_series(), history.0 as u64];
        let is_due = self.opened.is_none_or(|(then, before)| {
            let has_grown =
                sizes.iter().zip(before).any(|(&now, before)| now > before + before / 4);
            let rest = if has_grown { SHORTEST_REST } else { LONGEST_REST };
            !self.dashboards.is_empty() && (is_forced || clock::since(then) >= rest)
        });
        if !is_due {
            return;
        }
        let newest = if stored.is_empty() { Millis::now() } else { stored.last.min(Millis::now()) };
        let recent = Recent {
            querier,
            cancel,
            range: TimeRange::window(newest, RECENT),
            values: RefCell::default(),
        };
        let (mut forms, mut wishes) = (Vec::new(), Vec::new());
        for ((text, steps), ask) in self.requests(&recent) {
            let query = Query {
                is_range: steps.count > 1,
                summaries: Summaries::Off,
                ..Query::range(&text, steps)
            };
            // Whatever is wrong with it, whoever opens the dashboard will hear.
            let Ok(prepared) = querier.prepare(&query) else { continue };
            let (plan, grids) = (&prepared.plan, &querier.grids);
            plan.outermost(|node, steps, _| {
                let can_record = grids.can_record() && Recordings::suits(steps);
                if let Some(form) = can_record.then(|| plan.form(node)).flatten() {
                    forms.push((form, steps, ask));
                    return Some(());
                }
                let question = Question::of(&plan.dag, node).ok().filter(Question::can_be_exact)?;
                let wish =
                    grids.wish_for(&question, steps, |kind| kind == SummaryKind::Accumulator)?;
                wishes.push((question.metric.to_owned(), wish));
                Some(())
            });
            if cancel.check().is_err() {
                return;
            }
        }
        querier.grids.declare(&forms, wishes);
        self.opened = Some((clock::instant(), sizes));
    }

    /// Each query at each range, with its variables as they were saved and with one value each.
    fn requests(&self, recent: &Recent<'_>) -> HashMap<(String, Steps), Ask> {
        let (newest, mut requests) = (recent.range.last, HashMap::new());
        let history = newest - recent.querier.store.time_range().first;
        let view = |range| View::of(TimeRange::new(newest - range, newest));
        for dashboard in
            self.dashboards.iter().flat_map(|own| [own.clone(), own.with_first_values()])
        {
            // A datasource's scrape interval has been set to the true one, or is Grafana's default.
            let (usual, opened) =
                (view(RECENT).scrape_interval, dashboard.open(&view(RECENT), recent));
            let measured = opened.requests.iter().find_map(|own| recent.scrape_interval(&own.text));
            let mut settings = vec![measured.unwrap_or(usual), usual];
            settings.dedup();
            for (place, scrape_interval) in settings.into_iter().enumerate() {
                for range in RANGES {
                    let is_likely =
                        place == 0 && (range <= Millis::days(1) || history > Millis::days(1));
                    for request in
                        dashboard.open(&View { scrape_interval, ..view(range) }, recent).requests
                    {
                        let steps = match request.when {
                            When::Instant(time) => Steps::instant(time),
                            When::Range(steps) => steps,
                        };
                        let ask = requests.entry((request.text, steps)).or_insert(Ask::Guessed);
                        *ask = if is_likely { Ask::Direct } else { *ask };
                    }
                }
            }
        }
        requests
    }
}

/// The newest data, as the datasource of variables.
struct Recent<'a> {
    querier: &'a Querier,
    cancel: &'a Cancel,
    range: TimeRange,
    /// Dashboards repeat them, and each is opened many times.
    values: RefCell<BTreeMap<Lookup, Vec<String>>>,
}

impl Recent<'_> {
    /// The median gap between the samples of a series that the query reads, to the nearest 5 s.
    fn scrape_interval(&self, query: &str) -> Option<Millis> {
        let selectors = crate::promql::selectors(query, self.querier.options.features).ok()?;
        let selection = self.querier.store.select(selectors.first()?, self.range).ok()?;
        let mut reader = Some(selection.reader()).filter(|_| !selection.is_empty())?;
        let times = &reader.read(0, self.range).ok()?.times;
        let mut gaps = Vec::from_iter(times.windows(2).map(|pair| pair[1] - pair[0]));
        gaps.sort_unstable();
        let gap = *gaps.get(gaps.len() / 2)? + Millis(2500);
        Some(gap.floor(Millis::seconds(5))).filter(|&gap| gap > Millis::ZERO)
    }
}

fn selectors(selector: Option<&str>) -> Found<Vec<Vec<Matcher>>> {
    Ok(Vec::from_iter(selector.map(parse_selector).transpose()?))
}

impl Datasource for Recent<'_> {
    fn label_values(
        &self,
        label: &str,
        selector: Option<&str>,
        _: TimeRange,
    ) -> Found<Vec<String>> {
        let key = (label.to_owned(), selector.map(str::to_owned));
        if let Some(known) = self.values.borrow().get(&key) {
            return Ok(known.clone());
        }
        let values =
            self.querier.store.label_values(label, &selectors(selector)?, self.range, None)?;
        Ok(self.values.borrow_mut().entry(key).or_insert(values).clone())
    }

    fn label_names(&self, selector: Option<&str>, _: TimeRange) -> Found<Vec<String>> {
        Ok(self.querier.store.label_names(&selectors(selector)?, self.range)?)
    }

    fn series(&self, selector: &str, _: TimeRange) -> Found<Vec<Labels>> {
        let selection = self.querier.store.select(&parse_selector(selector)?, self.range)?;
        Ok((0..selection.len()).map(|row| selection.labels(row)).collect())
    }

    fn query_result(&self, query: &str, time: Millis) -> Found<Vec<(Option<Labels>, f64)>> {
        let prepared = self.querier.prepare(&Query::instant(query, time))?;
        Ok(match self.querier.run(&prepared, &self.querier.clients_budget, self.cancel)?.0.value {
            Value::Scalar(_, value) => vec![(None, value)],
            Value::Text(..) => Vec::new(),
            Value::Vector(table) | Value::Matrix(table) => {
                let row =
                    |row| Some((Some(table.labels(row).collect()), table.floats(row).next()?.1));
                (0..table.len()).filter_map(row).collect()
            }
        })
    }
}
