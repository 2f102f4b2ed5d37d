//! Writes the cluster's history to one server, and measures what that costs.

use std::time::Instant;

use anyhow::Result;
use promgrid::cli::demo::cluster::{Cluster, SCRAPE_INTERVAL};
use promgrid::model::Millis;
use serde::{Deserialize, Serialize};

use crate::bench::{Contender, Feeder, MOST_SENDERS};
use crate::peers::Server;

/// Old samples go in with so much of a series in a request, which is many times quicker.
const BULK: Millis = Millis::minutes(30);

/// All that decides the samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub seed: u64,
    pub nodes: usize,
    pub history: Millis,
    /// The end of the history that is sent scrape by scrape, as Prometheus would.
    pub live: Millis,
    pub end: Millis,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Resources {
    pub series: usize,
    pub samples: usize,
    /// For each live sample, until the server is at rest.
    pub cpu_seconds: f64,
    /// The most anonymous memory after any live scrape.
    pub memory_bytes: u64,
    pub raw_disk_bytes: u64,
    pub disk_bytes: u64,
}

impl Recipe {
    pub fn cluster(&self) -> Cluster {
        Cluster { seed: self.seed, ..Cluster::new(self.nodes, self.end - self.history) }
    }

    /// Leaves the sizes on disk for after the server has stopped.
    pub fn load(&self, contender: Contender, server: &Server) -> Result<Resources> {
        let (cluster, started) = (self.cluster(), Instant::now());
        let mut feeder = Feeder::of(cluster.senders(MOST_SENDERS), cluster.start, BULK)?;
        // Prometheus is there for its answers alone.
        let live = if contender == Contender::Prometheus { Millis::ZERO } else { self.live };
        feeder.feed(server.client(), self.end - live, || Ok(()))?;
        contender.settle(server)?;
        contender.optimise(server)?;

        let (samples_before, cpu_before) = (feeder.samples, server.cpu_time()?);
        let mut memory_bytes = 0;
        feeder.interval = SCRAPE_INTERVAL;
        feeder.feed(server.client(), self.end, || {
            memory_bytes = memory_bytes.max(server.anonymous_memory()?);
            Ok(())
        })?;
        contender.settle(server)?;
        let cpu = server.cpu_time()? - cpu_before;
        contender.optimise(server)?;
        eprintln!("  loaded {} samples in {:.0?}", feeder.samples, started.elapsed());
        Ok(Resources {
            series: feeder.series(),
            samples: feeder.samples,
            cpu_seconds: cpu.as_secs_f64() / (feeder.samples - samples_before).max(1) as f64,
            memory_bytes,
            ..Resources::default()
        })
    }
}
