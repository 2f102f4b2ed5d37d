//! Sends a workload's samples to a server, as a Prometheus with several shards would.

use anyhow::Result;
use promgrid::cli::client::Client;
use promgrid::cli::demo::fleet::{Fleet, Sender};
use promgrid::model::Millis;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Enough to keep a server busy while some wait for its disk.
pub const MOST_SENDERS: usize = 8;
/// A sender has at least one full request to send at each scrape.
const LEAST_SERIES_PER_SENDER: usize = 2000;

pub struct Feeder {
    senders: Vec<Sender>,
    threads: ThreadPool,
    pub interval: Millis,
    /// All samples up to this time have been sent.
    reached: Millis,
    pub samples: usize,
}

impl Feeder {
    pub fn new(fleet: &Fleet, series_per_target: usize, batch: i64) -> Result<Self> {
        let per_round = fleet.targets * series_per_target * batch as usize;
        let senders = fleet.senders((per_round / LEAST_SERIES_PER_SENDER).clamp(1, MOST_SENDERS));
        Self::of(senders, fleet.start, fleet.interval * batch)
    }

    /// Each request holds a series' samples of one `interval`.
    pub fn of(senders: Vec<Sender>, start: Millis, interval: Millis) -> Result<Self> {
        let threads = ThreadPoolBuilder::new().num_threads(senders.len()).build()?;
        Ok(Self { senders, threads, interval, reached: start, samples: 0 })
    }

    /// How many there were at the last scrape.
    pub fn series(&self) -> usize {
        self.senders.iter().map(Sender::series).sum()
    }

    /// Keeps the senders in step: all finish one batch, and `after_batch` runs, before the next.
    pub fn feed(
        &mut self,
        client: &Client,
        until: Millis,
        mut after_batch: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let send = |body: &[u8]| client.remote_write(body)?.success().map(drop);
        while self.reached < until {
            self.reached = until.min(self.reached + self.interval);
            let (senders, reached) = (self.senders.par_iter_mut().with_max_len(1), self.reached);
            let sent = senders.map(|sender| sender.send_until(reached, send));
            self.samples += self.threads.install(|| sent.sum::<Result<usize>>())?;
            after_batch()?;
        }
        Ok(())
    }
}
