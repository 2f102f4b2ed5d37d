//! The tables of a run, in Markdown.

use std::collections::{BTreeMap, BTreeSet};

use promgrid::dashboard::Request;
use promgrid::model::Millis;
use promgrid::promql::format_duration;

use super::load::Resources;
use super::panels::{View, key};
use super::turn::Turn;

/// Seconds: ours, and VictoriaMetrics's or NaN.
#[derive(Clone, Copy, Default)]
struct Times(f64, f64);

impl Times {
    fn ratio(self) -> f64 {
        self.1 / self.0
    }

    fn sum(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().fold(Self::default(), |a, b| Self(a.0 + b.0, a.1 + b.1))
    }
}

impl std::fmt::Display for Times {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.2} ms", self.0 * 1e3)?;
        if self.1.is_nan() { Ok(()) } else { write!(f, " ({:.1}×)", self.ratio()) }
    }
}

pub fn print(views: &[View], ours: &Turn, rival: Option<&Turn>, worst: usize) {
    if let Some(own) = ours.record.resources {
        resources(own, rival.and_then(|rival| rival.record.resources));
    }
    // A query that either server refuses counts for neither.
    let times = |request: &Request| {
        let theirs = rival.map_or(Some(f64::NAN), |rival| rival.seconds(request))?;
        Some(Times(ours.seconds(request)?, theirs))
    };
    let total = |view: &View| Times::sum(view.requests.iter().filter_map(times));
    let ranges = BTreeSet::from_iter(views.iter().map(|view| view.range));
    let row = |name: &str, cell: &dyn Fn(Millis) -> String| {
        println!("| {name} | {} |", Vec::from_iter(ranges.iter().copied().map(cell)).join(" | "));
    };
    let at = |range| views.iter().filter(move |view| view.range == range);
    row("From raw samples (times faster than VictoriaMetrics)", &|range| format_duration(range));
    println!("|---|{}", "--:|".repeat(ranges.len()));
    for title in BTreeSet::from_iter(views.iter().map(|view| &view.dashboard)) {
        let own = |range| at(range).filter(move |view| view.dashboard == *title);
        row(title, &|range| Times::sum(own(range).map(total)).to_string());
    }
    row("**All dashboards**", &|range| Times::sum(at(range).map(total)).to_string());
    row("The median dashboard", &|range| {
        let mut all = Vec::from_iter(at(range).map(total));
        all.sort_by(|a, b| a.ratio().total_cmp(&b.ratio()).then(a.0.total_cmp(&b.0)));
        all[all.len() / 2].to_string()
    });
    let requests = |range| at(range).flat_map(|view| &view.requests);
    row("Queries", &|range| requests(range).count().to_string());
    row("… that either refuses", &|range| {
        requests(range).filter(|request| times(request).is_none()).count().to_string()
    });
    row("… where promgrid is slower", &|range| {
        requests(range).filter_map(times).filter(|own| own.ratio() < 1.0).count().to_string()
    });

    for &range in &ranges {
        let timed = requests(range).filter_map(|request| Some((key(request), times(request)?)));
        let mut timed = Vec::from_iter(BTreeMap::from_iter(timed));
        timed.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
        list(
            &format!("The slowest at {}", format_duration(range)),
            &timed[..worst.min(timed.len())],
        );
        if rival.is_some() {
            timed.sort_by(|a, b| a.1.ratio().total_cmp(&b.1.ratio()));
            list(
                &format!("The worst ratios at {}", format_duration(range)),
                &timed[..worst.min(timed.len())],
            );
        }
    }
}

fn list(title: &str, queries: &[(String, Times)]) {
    println!("\n{title}:\n");
    queries.iter().for_each(|(query, times)| println!("- {times}: `{query}`"));
}

fn resources(ours: Resources, rival: Option<Resources>) {
    println!("{} series at a time, and {} samples\n", ours.series, ours.samples);
    println!("| | promgrid | VictoriaMetrics | Ratio |\n|---|--:|--:|--:|");
    let row = |name: &str, figure: fn(Resources) -> f64| {
        let (own, theirs) = (figure(ours), rival.map_or(f64::NAN, figure));
        println!("| {name} | {own:.2} | {theirs:.2} | {:.1}× |", theirs / own);
    };
    row("Ingest CPU, ns a sample", |own| own.cpu_seconds * 1e9);
    row("Anonymous memory, MiB", |own| own.memory_bytes as f64 / f64::from(1 << 20));
    row("Raw bytes a sample", |own| own.raw_disk_bytes as f64 / own.samples as f64);
    row("… with summaries", |own| own.disk_bytes as f64 / own.samples as f64);
    println!();
}
