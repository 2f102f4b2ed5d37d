//! Holds answers from panes to those of the copy.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use promgrid::cli::client::{Data, When};
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::{Millis, Steps};
use promgrid::promql::{format_duration, parse_duration};
use regex::Regex;

use super::{Args, RESOLUTION};
use crate::cluster::panels::View;
use crate::peers::Server;

/// Each `W` is a window of whole panes.
const EXACT_ON_WHOLE_PANES: [&str; 9] = [
    "container_memory_working_set_bytes",
    "rate(container_cpu_usage_seconds_total[W])",
    "increase(http_requests_total[W])",
    "min_over_time(container_memory_rss[W])",
    "max_over_time(scrape_duration_seconds[W])",
    "sum_over_time(instance:node_cpu_utilisation:rate5m[W])",
    "avg_over_time(container_cpu_usage_seconds_total[W])",
    "count_over_time(up[W])",
    "histogram_quantile(0.99, sum by (le) (rate(http_request_duration_seconds_bucket[W])))",
];
const QUANTILE: &str = "quantile_over_time(0.95, scrape_duration_seconds[W])";

/// Each `W` is the period of an objective, or the window of a burn rate.
const OBJECTIVES: [&str; 4] = [
    r#"1 - sum(increase(apiserver_request_total{code=~"5.."}[W])) / sum(increase(apiserver_request_total[W]))"#,
    r#"1 - sum(rate(http_requests_total{code=~"5.."}[W])) / sum(rate(http_requests_total[W]))"#,
    r#"sum(rate(http_request_duration_seconds_bucket{le="0.25"}[W])) / sum(rate(http_request_duration_seconds_count[W]))"#,
    r#"avg(avg_over_time(up{job="kubelet"}[W]))"#,
];

/// An answer that drew on panes.
struct Verdict {
    bound: Option<f64>,
    /// Whether it is of changing series, in windows that span a pane.
    is_telling: bool,
}

/// The dashboards and the servers are ours first, and then the copy.
pub fn run(args: &Args, end: Millis, views: [&[View]; 2], servers: [&Server; 2]) -> Result<()> {
    let texts = |views: &[View]| {
        BTreeSet::from_iter(views.iter().flat_map(|own| &own.requests).map(|own| own.text.clone()))
    };
    ensure!(texts(views[0]) == texts(views[1]), "the dashboards' variables differ from the copy's");
    let mut judge = Judge { servers, faults: 0, windows: Regex::new(r"\[(\w+)[\]:]")? };
    println!(
        "\n| Queries | From panes | Exact | Within 1% | Wider | No bound | Within 1%, of changing series in windows that span a pane |\n|---|---|---|---|---|---|---|"
    );
    let mut of_panels = Vec::new();
    for &range in &args.ranges {
        let requests =
            views[0].iter().filter(|own| own.range == range).flat_map(|own| &own.requests);
        let verdicts = judge.all(requests.map(|own| (own.text.clone(), own.when)))?;
        print_row(&format!("Panels at {}", format_duration(range)), &verdicts);
        of_panels.extend(verdicts);
    }

    let steps =
        |range: Millis, step| When::Range(Steps::between((end - range).floor(step), end, step));
    let with =
        |text: &str, window: Millis| text.replace("[W]", &format!("[{}]", format_duration(window)));
    let ladder =
        [(30, 1), (90, 4), (365, 24)].map(|(days, panes)| (Millis::days(days), RESOLUTION * panes));
    let on_panes =
        |text: &'static str| ladder.map(|(range, step)| (with(text, step), steps(range, step)));
    let whole = judge.all(EXACT_ON_WHOLE_PANES.into_iter().flat_map(on_panes))?;
    print_row("Whole panes", &whole);
    let quantiles = judge.all(on_panes(QUANTILE).into_iter())?;
    print_row("Quantiles", &quantiles);
    let periods = [Millis::hours(6), Millis::days(3), Millis::days(30)];
    let objectives = || OBJECTIVES.iter().flat_map(|text| periods.map(|period| with(text, period)));
    let graphs = objectives()
        .flat_map(|text| ladder.map(|(range, step)| (text.clone(), steps(range, step))));
    print_row("SLO graphs", &judge.all(graphs)?);
    print_row(
        "SLOs at this instant",
        &judge.all(objectives().map(|text| (text, When::Instant(end))))?,
    );

    ensure!(judge.faults == 0, "{} answers broke their promise", judge.faults);
    ensure!(
        !whole.is_empty() && whole.iter().all(|own| own.bound == Some(0.0)),
        "whole panes are not exact"
    );
    ensure!(!args.quantiles || quantiles.iter().all(is_close), "quantiles are not within 1%");
    let (close, telling) = telling(&of_panels);
    ensure!(
        args.dashboards.is_empty() || telling > 0 && 10 * close >= 9 * telling,
        "too few panels are within 1%"
    );
    Ok(())
}

struct Judge<'a> {
    servers: [&'a Server; 2],
    faults: usize,
    windows: Regex,
}

impl Judge<'_> {
    fn all(&mut self, queries: impl Iterator<Item = (String, When)>) -> Result<Vec<Verdict>> {
        queries.filter_map(|(text, when)| self.one(&text, when).transpose()).collect()
    }

    /// None if the copy has no data, or no pane was needed.
    fn one(&mut self, text: &str, when: When) -> Result<Option<Verdict>> {
        let [ours, copy] = self.servers.map(Server::client);
        // Some panels fail on any server, for series that collide.
        let Ok(expected) = copy.query(text, when, &[("summaries", "off")])?.outcome else {
            return Ok(None);
        };
        let reply = ours.query(text, when, &[("accuracy", "exact")])?;
        let bound = reply.accuracy.as_ref().and_then(|own| own.bound);
        let fault = match (&reply.outcome, bound) {
            (Err(refusal), _) => Some(refusal.to_string()),
            (Ok(found), Some(bound)) => compare_data(&expected, found, &Tolerance::of(text, bound))
                .err()
                .map(|own| own.to_string()),
            (Ok(found), None) if found.series.is_empty() && !expected.series.is_empty() => {
                Some("it is empty".into())
            }
            (Ok(_), None) => None,
        };
        let is_warned = reply.warnings.last().is_some_and(|own| own.contains("resolution of 30m"));
        if let Some(fault) =
            fault.or((is_warned == (bound == Some(0.0))).then(|| "wrong warning".into()))
        {
            println!("{text}\n    at {when:?} within {bound:?}: {fault}");
            self.faults += 1;
        }
        let mut windows =
            self.windows.captures_iter(text).filter_map(|own| parse_duration(&own[1]).ok());
        let is_telling = changes(&expected) && windows.all(|window| window >= RESOLUTION);
        let has_panes = reply.accuracy.is_some_and(|own| own.summarised > 0.0);
        Ok((has_panes && !expected.series.is_empty()).then_some(Verdict { bound, is_telling }))
    }
}

/// A single value may be of a changing series too.
fn changes(data: &Data) -> bool {
    data.series.iter().any(|own| {
        own.points.len() == 1 || own.points.windows(2).any(|pair| pair[0].1 != pair[1].1)
    })
}

fn is_close(verdict: &Verdict) -> bool {
    verdict.bound.is_some_and(|bound| bound <= 0.01)
}

/// How many of the telling ones are within 1%, and how many there are.
fn telling(verdicts: &[Verdict]) -> (usize, usize) {
    let telling = verdicts.iter().filter(|own| own.is_telling);
    (telling.clone().filter(|own| is_close(own)).count(), telling.count())
}

fn print_row(name: &str, verdicts: &[Verdict]) {
    let count = |is_it: fn(&Verdict) -> bool| verdicts.iter().filter(|own| is_it(own)).count();
    let (exact, close, unproven) =
        (count(|own| own.bound == Some(0.0)), count(is_close), count(|own| own.bound.is_none()));
    let (all, (good, telling)) = (verdicts.len(), telling(verdicts));
    println!(
        "| {name} | {all} | {exact} | {} | {} | {unproven} | {good} of {telling} |",
        close - exact,
        all - close - unproven
    );
}
