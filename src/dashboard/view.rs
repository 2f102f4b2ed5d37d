//! How a dashboard is looked at, and the step that each panel then has.

use super::Query;
use super::fill::Values;
use crate::model::{Millis, Steps, TimeRange};
use crate::promql::parse_duration;

/// Grafana's steps, in seconds.
const LADDER: [i64; 18] =
    [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10_800, 21_600];
/// Beyond the ladder the rounding is uneven: the longest interval that gets each step, in hours.
const LONG_STEPS: [(i64, i64); 5] = [(9, 6), (24, 12), (168, 24), (504, 168), (1008, 720)];
/// Prometheus refuses a query with more.
const MAX_STEPS: i64 = 11_000;

#[derive(Clone, Debug)]
pub struct View {
    /// What the time picker shows.
    pub range: TimeRange,
    /// The datasource's setting of that name.
    pub scrape_interval: Millis,
    /// A panel's width in pixels, unless it sets its "Max data points".
    pub points: i64,
    /// One step for every panel, in place of Grafana's.
    pub step: Option<Millis>,
    /// Whether steps lie on multiples of themselves, as Grafana's do, or end with the range.
    pub is_aligned: bool,
    /// Values that go in as they are, whatever the dashboard has saved.
    pub variables: Vec<(String, String)>,
}

/// When a query is evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Instant(Millis),
    Range(Steps),
}

/// `$__interval` and `$__rate_interval`.
#[derive(Clone, Copy)]
pub struct Timing {
    pub step: Millis,
    pub rate_window: Millis,
}

impl View {
    /// With Grafana's default scrape interval, and panels that fill half of a wide screen.
    pub fn of(range: TimeRange) -> Self {
        Self {
            range,
            scrape_interval: Millis::seconds(15),
            points: 1000,
            step: None,
            is_aligned: true,
            variables: Vec::new(),
        }
    }

    pub(super) fn length(&self) -> Millis {
        self.range.last - self.range.first
    }

    pub(super) fn timing(&self, query: &Query, values: &Values) -> Timing {
        let setting = |text: &Option<String>| interval(&values.fill_as_text(text.as_ref()?));
        let share = |points: i64| nearest_step(Millis(self.length().0 / points.max(1)));
        let by_width = share(query.max_points.unwrap_or(self.points));
        let of_panel = by_width.max(setting(&query.min_interval).unwrap_or(self.scrape_interval));
        let min_step = setting(&query.min_step);
        let step = min_step.map_or(of_panel, |least| by_width.max(least)).max(share(MAX_STEPS));
        // A query's own least step also stands for its series' scrape interval.
        let scrape = min_step.unwrap_or(self.scrape_interval);
        Timing {
            step: self.step.unwrap_or(step * query.step_factor.unwrap_or(1)),
            rate_window: (self.step.unwrap_or(of_panel) + scrape).max(scrape * 4),
        }
    }

    pub(super) fn when(&self, query: &Query, Timing { step, .. }: Timing) -> When {
        let TimeRange { first, last } = self.range;
        When::Range(match self.is_aligned {
            _ if query.is_instant => return When::Instant(last),
            true => Steps::between(first.floor(step), last.floor(step), step),
            false => Steps::between(last - self.length().floor(step), last, step),
        })
    }
}

/// A positive duration as Grafana's fields take it: `1m`, `>1m` or a number of seconds.
pub fn interval(text: &str) -> Option<Millis> {
    let text = text.trim().trim_start_matches(['<', '>']);
    let length = text.parse().map(Millis::seconds).or_else(|_| parse_duration(text));
    length.ok().filter(|length| *length > Millis::ZERO)
}

pub fn nearest_step(interval: Millis) -> Millis {
    let mut rungs = LADDER.windows(2).map(|pair| (Millis((pair[0] + pair[1]) * 500), pair[0]));
    let short = rungs.find(|(midpoint, _)| interval <= *midpoint).map(|own| Millis::seconds(own.1));
    let long = LONG_STEPS.iter().find(|(longest, _)| interval <= Millis::hours(*longest));
    short.or(long.map(|(_, step)| Millis::hours(*step))).unwrap_or(Millis::days(365))
}
