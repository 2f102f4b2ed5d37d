//! `compat tenants`: what one tenant's overload costs another, and what tenants cost at all.

mod neighbours;
mod overhead;

use std::time::{Duration, Instant};

use anyhow::Result;
use promgrid::cli::client::{Client, Response, seconds};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis};

const SCRAPE: Millis = Millis::seconds(15);
/// Prometheus's `max_samples_per_send`.
const REQUEST_SERIES: usize = 2000;

/// `SELECTOR` stands for nothing, or for the matcher that a team without tenants would type.
const DASHBOARD: [&str; 5] = [
    "sum by (service) (rate(requests_total{SELECTOR}[1m]))",
    "sum(rate(requests_total{code='500', SELECTOR}[5m])) / sum(rate(requests_total{SELECTOR}[5m]))",
    "topk(5, sum by (pod) (rate(requests_total{SELECTOR}[5m])))",
    "quantile by (service) (0.9, requests_total{SELECTOR})",
    "rate(requests_total{pod='pod-0', SELECTOR}[1m])",
];

#[derive(clap::Subcommand)]
pub enum Check {
    /// One tenant floods the server with new series and heavy queries while another works
    Neighbours(neighbours::Args),
    /// The same writes and dashboards, with 100 tenants and with none
    Overhead(overhead::Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    check: Check,
}

pub fn run(Args { check }: Args) -> Result<()> {
    match check {
        Check::Neighbours(args) => neighbours::run(&args),
        Check::Overhead(args) => overhead::run(&args),
    }
}

/// A client whose requests name a tenant, or none.
#[derive(Clone, Copy)]
struct Team<'a> {
    client: &'a Client,
    tenant: Option<&'a str>,
}

impl Team<'_> {
    fn post(self, path: &str, content_type: &str, body: &[u8]) -> Result<Response> {
        let tenant = self.tenant.map(|tenant| ("x-scope-orgid", tenant));
        let headers = Vec::from_iter([("content-type", content_type)].into_iter().chain(tenant));
        self.client.post(path, &headers, body)
    }

    fn write(self, body: &[u8]) -> Result<Response> {
        self.post("/api/v1/write", "application/x-protobuf", body)
    }

    /// Asks for the `length` before `end`, and gives the time that the answer took.
    fn range(self, query: &str, end: Millis, length: Millis, step: Millis) -> Result<Duration> {
        let query = String::from_iter(query.bytes().map(|byte| format!("%{byte:02x}")));
        let [start, end, step] = [end - length, end, step].map(seconds);
        let (form, started) =
            (format!("query={query}&start={start}&end={end}&step={step}"), Instant::now());
        self.post("/api/v1/query_range", "application/x-www-form-urlencoded", form.as_bytes())?
            .success()?;
        Ok(started.elapsed())
    }

    /// Asks each panel in turn, as it is at `end`.
    fn dashboard(self, selector: &str, end: Millis, length: Millis) -> Result<Vec<Duration>> {
        let ask =
            |panel: &str| self.range(&panel.replace("SELECTOR", selector), end, length, SCRAPE);
        DASHBOARD.into_iter().map(ask).collect()
    }
}

/// The counters of one namespace.
fn series_of(namespace: &str, count: usize) -> Vec<Labels> {
    let series = |index: usize| {
        Labels::from([
            ("__name__", "requests_total"),
            ("namespace", namespace),
            ("service", &format!("service-{}", index / 10 % 20)),
            ("pod", &format!("pod-{}", index / 10)),
            ("code", &format!("{}", 50 * (index % 10 + 1))),
        ])
    };
    (0..count).map(series).collect()
}

/// The requests that hold these scrapes of the series, counted from `start`.
fn scrapes(series: &[Labels], start: Millis, numbers: std::ops::Range<i64>) -> Vec<Vec<u8>> {
    let encode = |series: &[Labels]| {
        let mut request = Encoder::new(Version::V1);
        for (labels, rate) in series.iter().zip((1..98).cycle()) {
            let sample = |number| (start + Millis(SCRAPE.0 * number), (number * rate) as f64);
            request.floats(labels, numbers.clone().map(sample));
        }
        request.finish().body
    };
    series.chunks(REQUEST_SERIES).map(encode).collect()
}

fn quantile(times: &mut [Duration], share: f64) -> Duration {
    times.sort_unstable();
    times.get((times.len() as f64 * share) as usize).copied().unwrap_or_default()
}
