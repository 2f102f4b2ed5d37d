//! Checks and benchmarks of promgrid that need a peer or outside data.
//!
//! Peers come from `PATH`, and `promgrid` is the binary beside this one.

mod api;
mod bench;
mod bucket;
mod cluster;
mod corpus;
mod diff;
mod e2e;
mod grpc;
mod histograms;
mod paced;
mod page;
pub mod peers;
mod promqltest;
mod retention;
mod rules;
mod senders;
mod shards;
mod soak;
mod store;
mod tenants;
mod transfer;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Run scripts in Prometheus's test language against the engine
    Promqltest(promqltest::Args),
    /// Compare answers with a real Prometheus, on listed or random queries
    Diff(diff::Args),
    /// Parse and plan the expressions of real dashboards
    Corpus(corpus::Args),
    /// Have real senders and rulers write to promgrid
    Senders(senders::Args),
    /// Hold rules to promtool and Alertmanager, and measure them
    Rules(rules::Args),
    /// Import from and export to a real Prometheus
    Transfer(transfer::Args),
    /// Compare the HTTP API with a real Prometheus's
    Api(api::Args),
    /// Overload promgrid for a while, and check that it loses nothing
    Soak(soak::Args),
    /// Time promgrid beside VictoriaMetrics, with answers checked against Prometheus
    Bench(Box<bench::Args>),
    /// Replay real dashboards over a simulated Kubernetes cluster, beside VictoriaMetrics
    Cluster(cluster::Args),
    /// Measure ingest with all its upkeep on a clock that runs fast, beside VictoriaMetrics
    Paced(paced::Args),
    /// Measure what native histograms cost, beside Prometheus
    Histograms(histograms::Args),
    /// Summarise a long history, and hold dashboards to a copy that keeps everything
    Retention(retention::Args),
    /// Measure what ten times the input costs, and what a second core gains
    Scaling(bench::scaling::Args),
    /// Measure what many series, names and tenants cost the store
    Store(store::Args),
    /// Measure what tenants cost, and what a noisy one costs another
    Tenants(tenants::Args),
    /// Compare answers with a Prometheus that scrapes node_exporter and writes to promgrid
    E2e(e2e::Args),
    /// Test the built-in page in Chromium
    Page(page::Args),
    /// Call every gRPC method with Python's client, over TLS
    Grpc(grpc::Args),
    /// Shard writes with vmagent, and read them back through Prometheus
    Shards(shards::Args),
    /// Keep 14 days in SeaweedFS, and recover them with an empty disk
    Bucket(bucket::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Promqltest(args) => promqltest::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Corpus(args) => corpus::run(args),
        Command::Senders(args) => senders::run(args),
        Command::Rules(args) => rules::run(args),
        Command::Transfer(args) => transfer::run(args),
        Command::Api(args) => api::run(args),
        Command::Soak(args) => soak::run(args),
        Command::Bench(args) => bench::run(*args),
        Command::Cluster(args) => cluster::run(args),
        Command::Paced(args) => paced::run(args),
        Command::Histograms(args) => histograms::run(args),
        Command::Retention(args) => retention::run(args),
        Command::Scaling(args) => bench::scaling::run(args),
        Command::Store(args) => store::run(args),
        Command::Tenants(args) => tenants::run(args),
        Command::E2e(args) => e2e::run(args),
        Command::Grpc(args) => grpc::run(args),
        Command::Page(args) => page::run(args),
        Command::Shards(args) => shards::run(args),
        Command::Bucket(args) => bucket::run(args),
    }
}
