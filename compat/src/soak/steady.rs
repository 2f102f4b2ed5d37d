//! The writes that must go on whatever happens, and the check that none was lost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use promgrid::cli::client::{Client, When};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis, Steps};

use super::Clock;

pub const SENDERS: usize = 4;
pub const INTERVAL: Duration = Duration::from_secs(5);
const STEP: Millis = Millis(INTERVAL.as_millis() as i64);
/// As many as Prometheus puts in a request.
const BATCH_SERIES: usize = 2000;
/// A series lives for ten minutes, so a tenth are replaced each minute.
const LIFE_ROUNDS: usize = 600 / INTERVAL.as_secs() as usize;

pub struct Steady {
    batches: usize,
    first_time: Millis,
}

/// One request: a sample for each series of a batch.
pub struct Sent {
    batch: usize,
    round: usize,
    pub due: Duration,
    /// `None` if there was no answer.
    pub status: Option<u16>,
    /// From when it was due, if the one before had held it up.
    pub latency: Duration,
}

impl Steady {
    pub fn new(series: usize) -> Self {
        Self { batches: series.div_ceil(BATCH_SERIES), first_time: Millis::now().floor(STEP) }
    }

    /// Sends one sender's share of the batches, evenly spread over each interval.
    pub fn send(&self, sender: usize, client: &Client, clock: &Clock) -> Vec<Sent> {
        let (mut sent, mut answered) = (Vec::new(), Duration::ZERO);
        let own = || (sender..self.batches).step_by(SENDERS);
        let rounds = 0..=clock.length.div_duration_f64(INTERVAL) as usize;
        for (round, batch) in rounds.flat_map(|round| own().map(move |batch| (round, batch))) {
            let due = INTERVAL.mul_f64(round as f64 + batch as f64 / self.batches as f64);
            let body = self.request(batch, round);
            if !clock.reach(due) {
                break;
            }
            let started = Instant::now();
            let status = client.remote_write(&body).ok().map(|reply| reply.status);
            let latency = started.elapsed() + answered.saturating_sub(due);
            answered = clock.started.elapsed();
            sent.push(Sent { batch, round, due, status, latency });
        }
        sent
    }

    fn request(&self, batch: usize, round: usize) -> Vec<u8> {
        let mut request = Encoder::new(Version::V1);
        let (batch, time) = (batch.to_string(), self.first_time + STEP * round as i64);
        for slot in 0..BATCH_SERIES {
            let pod = format!("pod-{slot}-{}", generation(slot, round));
            let labels = [("__name__", "steady"), ("batch", &batch), ("pod", &pod)];
            request.floats(&Labels::from_sorted(labels), [(time, value(slot, round))]);
        }
        request.finish().body
    }

    /// The requests of which something is missing. A 400 is for new series past a limit, and
    /// promises all those that an earlier request had made.
    pub fn count_lost(&self, client: &Client, sent: &[Sent]) -> Result<usize> {
        let mut lost = 0;
        for batch in 0..self.batches {
            let own = Vec::from_iter(sent.iter().filter(|sent| sent.batch == batch));
            let sums = self.stored_sums(client, batch, 0..own.len().max(1))?;
            let mut last_whole = None;
            for sent in own {
                let stored =
                    sums.get(&(self.first_time + STEP * sent.round as i64)).unwrap_or(&0.0);
                let promised = |made: usize| -> f64 {
                    let is_kept =
                        |&slot: &usize| generation(slot, made) == generation(slot, sent.round);
                    (0..BATCH_SERIES).filter(is_kept).map(|slot| value(slot, sent.round)).sum()
                };
                lost += usize::from(match sent.status {
                    Some(200..300) => *stored != promised(*last_whole.insert(sent.round)),
                    Some(400) => *stored < last_whole.map_or(0.0, promised),
                    _ => false,
                });
            }
        }
        Ok(lost)
    }

    fn stored_sums(
        &self,
        client: &Client,
        batch: usize,
        rounds: Range<usize>,
    ) -> Result<BTreeMap<Millis, f64>> {
        let steps = Steps { start: self.first_time, interval: STEP, count: 0 }.slice(rounds);
        let query = format!("sum(sum_over_time(steady{{batch='{batch}'}}[{}ms]))", STEP.0);
        let data = client.query(&query, When::Range(steps), &[("nocache", "1")])?.data()?;
        let points = data.series.iter().flat_map(|series| &series.points);
        Ok(points.filter_map(|(time, point)| Some((*time, point.float()?))).collect())
    }
}

fn generation(slot: usize, round: usize) -> usize {
    (slot + round) / LIFE_ROUNDS
}

/// Whole and positive, so that a sum is exact and shows any missing sample.
fn value(slot: usize, round: usize) -> f64 {
    ((slot * 7919 + round * round * 31) % 1000 + 1) as f64
}
