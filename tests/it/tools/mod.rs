//! The demo, `promgrid query` and `verify`, and the files under `docs/`, `grafana/` and `deploy/`.

mod compare;
mod demo;
mod fleet;
mod manual;
mod monitoring;
mod query;
mod verify;

use std::sync::Arc;

use promgrid::api::{Server, WebOptions};
use promgrid::bucket::BucketOptions;
use promgrid::cli::client::Client;
use promgrid::cli::demo::cluster::Cluster;
use promgrid::cli::demo::{self as generated, dashboard};
use promgrid::engine::{Engine, EngineOptions};
use promgrid::model::Millis;
use tempfile::TempDir;

/// A server in this process, on a temporary folder.
struct Served {
    server: Server,
    engine: Arc<Engine>,
    client: Client,
    _folder: TempDir,
}

impl Served {
    /// With a few pods of the demo's fleet and of its cluster, from `start` to `end`.
    fn with_fleet(start: Millis, end: Millis) -> Self {
        Self::with_fleet_and(None, start, end)
    }

    fn with_fleet_and(bucket: Option<BucketOptions>, start: Millis, end: Millis) -> Self {
        let folder = TempDir::new().unwrap();
        let options = EngineOptions { bucket, ..EngineOptions::at(folder.path()) };
        let engine = Arc::new(Engine::open(options).unwrap());
        let cluster = dashboard::senders(&Cluster::new(1, start), 1);
        for mut sender in generated::fleet(3, start).senders(1).into_iter().chain(cluster) {
            generated::write(&engine, &mut sender, end).unwrap();
        }
        let server = Server::start(engine.clone(), WebOptions::on_any_port()).unwrap();
        let client = Client::anonymous(&server.url()).unwrap();
        Self { server, engine, client, _folder: folder }
    }
}
