//! The server's whole CPU time per sample, for the same samples in each protocol.

use anyhow::{Result, ensure};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1 as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use promgrid::ingest::{Encoder, FloatSample, Points, Version};
use promgrid::model::{Labels, METRIC_NAME, Metadata, MetricKind, Millis};
use prost::Message;

use super::prometheus;
use crate::peers::{Launch, Program, Server};

/// Each request has one sample of each series of two targets, as Prometheus's batches of 2,000 do.
const REQUESTS: usize = 10;
const TARGETS: usize = 2;
const METRICS: usize = 100;
const SERIES: usize = 10;
const SCRAPES: i64 = 300;
/// The clock that the CPU time comes from ticks a hundred times a second.
const NOISE: f64 = 1.05;

#[derive(Clone, Copy, Debug)]
enum Protocol {
    RemoteWrite(Version),
    /// 2.0 with metadata on every series, as Prometheus sends it.
    Described,
    Otlp,
}

pub fn measure() -> Result<()> {
    let promgrid = || Launch::new(Program::Promgrid).start();
    let [first, second, described, ours, theirs] = nanoseconds_per_sample([
        (promgrid()?, Protocol::RemoteWrite(Version::V1)),
        (promgrid()?, Protocol::RemoteWrite(Version::V2)),
        (promgrid()?, Protocol::Described),
        (promgrid()?, Protocol::Otlp),
        // Debian's build lacks OTLP, which costs Prometheus a translation on top of this.
        (prometheus().start()?, Protocol::RemoteWrite(Version::V1)),
    ])?;
    println!("remote write 1.0: {first:.0} ns a sample");
    println!("remote write 2.0: {second:.0} ns, {:.2} of 1.0", second / first);
    println!("with metadata on every series: {described:.0} ns, {:.2} of 1.0", described / first);
    println!(
        "OTLP: {ours:.0} ns, {:.2} of the {theirs:.0} ns that 1.0 costs Prometheus",
        ours / theirs
    );
    ensure!(second.max(described) <= first * NOISE, "2.0 costs more than 1.0");
    Ok(())
}

/// The servers take turns, so that all meet the same noise. The first scrape is not counted.
fn nanoseconds_per_sample<const N: usize>(servers: [(Server, Protocol); N]) -> Result<[f64; N]> {
    let start = Millis::now() - Millis::seconds(15 * SCRAPES);
    let mut spent = [0.0; N];
    for scrape in 0..=SCRAPES {
        for ((server, protocol), spent) in servers.iter().zip(&mut spent) {
            for request in 0..REQUESTS {
                let time = start + Millis::seconds(15 * scrape);
                send(server, *protocol, Scrape { request, time, number: scrape })?;
            }
            if scrape == 0 || scrape == SCRAPES {
                *spent = server.cpu_time()?.as_nanos() as f64 - *spent;
            }
        }
    }
    Ok(spent.map(|spent| spent / (SCRAPES as usize * REQUESTS * TARGETS * METRICS * SERIES) as f64))
}

fn send(server: &Server, protocol: Protocol, scrape: Scrape) -> Result<()> {
    let write = |version: Version, is_described| {
        let headers = [("content-type", version.content_type()), ("content-encoding", "snappy")];
        server.client().post("/api/v1/write", &headers, &scrape.remote_write(version, is_described))
    };
    let response = match protocol {
        Protocol::RemoteWrite(version) => write(version, false),
        Protocol::Described => write(Version::V2, true),
        Protocol::Otlp => {
            let headers = [("content-type", "application/x-protobuf")];
            server.client().post(super::otlp::PATH, &headers, &scrape.otlp())
        }
    };
    response?.success().map(drop)
}

#[derive(Clone, Copy)]
struct Scrape {
    request: usize,
    number: i64,
    time: Millis,
}

impl Scrape {
    fn instances(self) -> impl Iterator<Item = String> {
        (0..TARGETS).map(move |target| format!("10.0.{}.{target}:8080", self.request))
    }

    fn name(metric: usize) -> String {
        format!("service_handled_{metric}_requests_total")
    }

    fn attributes(series: usize) -> [(&'static str, &'static str); 4] {
        let routes = ["/", "/api/v1/carts", "/api/v1/items", "/api/v1/orders", "/api/v1/users"];
        let code = ["200", "500"][series % 2];
        [("code", code), ("method", "GET"), ("route", routes[series / 2]), ("zone", "eu-west-1a")]
    }

    fn value(self, metric: usize, series: usize) -> f64 {
        (self.number as usize * (metric + series) + self.request) as f64
    }

    fn remote_write(self, version: Version, is_described: bool) -> Vec<u8> {
        let mut encoder = Encoder::new(version);
        for instance in self.instances() {
            for metric in 0..METRICS {
                let (name, help) = (Self::name(metric), format!("Requests of kind {metric}."));
                let metadata = Metadata { kind: MetricKind::Counter, help, unit: String::new() };
                for series in 0..SERIES {
                    let target = [(METRIC_NAME, &*name), ("job", "cart"), ("instance", &instance)];
                    let labels =
                        Labels::from_iter(target.into_iter().chain(Self::attributes(series)));
                    let value = self.value(metric, series);
                    let floats = vec![FloatSample { time: self.time, start: Millis::ZERO, value }];
                    let points = Points { floats, ..Points::default() };
                    encoder.series(&labels, &points, is_described.then_some(&metadata));
                }
            }
        }
        encoder.finish().body
    }

    fn otlp(self) -> Vec<u8> {
        let resource = |instance: String| {
            let attributes = [("service.name", "cart"), ("service.instance.id", &instance)];
            let attributes = attributes.map(attribute).into();
            let metrics = (0..METRICS).map(|metric| self.counter(metric)).collect();
            otlp::ResourceMetrics {
                resource: Some(Resource { attributes, ..Default::default() }),
                scope_metrics: vec![otlp::ScopeMetrics { metrics, ..Default::default() }],
                ..Default::default()
            }
        };
        otlp::MetricsData { resource_metrics: self.instances().map(resource).collect() }
            .encode_to_vec()
    }

    fn counter(self, metric: usize) -> otlp::Metric {
        let point = |series| otlp::NumberDataPoint {
            attributes: Self::attributes(series).map(attribute).into(),
            start_time_unix_nano: 1_700_000_000_000_000_000,
            time_unix_nano: self.time.0 as u64 * 1_000_000,
            value: Some(otlp::number_data_point::Value::AsDouble(self.value(metric, series))),
            ..Default::default()
        };
        let sum = otlp::Sum {
            data_points: (0..SERIES).map(point).collect(),
            aggregation_temporality: otlp::AggregationTemporality::Cumulative.into(),
            is_monotonic: true,
        };
        let data = Some(otlp::metric::Data::Sum(sum));
        otlp::Metric { name: Self::name(metric), data, ..Default::default() }
    }
}

fn attribute((key, value): (&str, &str)) -> KeyValue {
    let value = Some(any_value::Value::StringValue(value.into()));
    KeyValue { key: key.into(), value: Some(AnyValue { value }), ..Default::default() }
}
