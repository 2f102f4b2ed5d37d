//! The gRPC listener, through tonic's client. `compat grpc` checks the messages' fields from outside.

mod access;
mod client;
mod external;
mod limits;
mod otlp;
mod query;
mod store;

use promgrid::ingest::messages::read::LabelMatcher;
use promgrid::ingest::messages::v1::Label;
use promgrid::model::Labels;
use promgrid::promql::parse_selector;

use crate::api::running::{Home, Running};
use client::Grpc;

const INFO: &str = "/thanos.info.Info/Info";
const QUERY: &str = "/thanos.Query/Query";
const QUERY_RANGE: &str = "/thanos.Query/QueryRange";
const SERIES: &str = "/thanos.Store/Series";
const EXPORT: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

/// A server with a gRPC listener, and a client of that.
struct Shard {
    grpc: Grpc,
    server: Running,
    _home: Home,
}

impl Shard {
    fn new() -> Self {
        Self::with("", &[], &[])
    }

    /// `config` is added to the external labels `shard="0"` and `replica="a"`.
    fn with(config: &str, files: &[(&str, &str)], args: &[&str]) -> Self {
        let home = Home::with(files);
        home.put("promgrid.yml", &format!("external_labels: {{shard: '0', replica: a}}\n{config}"));
        let fixed = ["--config.file=promgrid.yml", "--grpc.listen-address=127.0.0.1:0"];
        let server = home.serve(&[&fixed, args].concat());
        let log = server.log();
        let address = log.split(" grpc=").nth(1).unwrap().split(' ').next().unwrap();
        Self { grpc: Grpc::new(address), server, _home: home }
    }
}

fn matchers(selector: &str) -> Vec<LabelMatcher> {
    parse_selector(selector).unwrap().iter().map(Into::into).collect()
}

fn read_labels(sent: &[Label]) -> Labels {
    let text = |bytes| str::from_utf8(bytes).unwrap();
    Labels::from_sorted(sent.iter().map(|label| (text(&label.name), text(&label.value))))
}
