//! Many clients refreshing one dashboard as fast as they can, while samples arrive.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use promgrid::cli::client::{Client, Response};

use super::figures::{Measure, Unit};
use super::queries::Timing;
use super::trial::Trial;
use super::workload::{BUSY_ROUNDS, Workload};

const CLIENTS: usize = 16;
const PANELS: usize = 20;
const ROUND: Duration = Duration::from_secs(2);

struct Dashboard<'a> {
    client: Client,
    workload: &'a Workload,
    /// Indices into the workload's queries.
    panels: Vec<usize>,
    /// The last one whose samples are all written.
    round: AtomicUsize,
    is_over: AtomicBool,
    /// The first for each query and round.
    answers: Mutex<BTreeMap<(usize, usize), Response>>,
}

pub fn time(trial: &mut Trial<'_>) -> Result<()> {
    let queries = trial.workload.queries.iter().enumerate();
    let panels = queries.filter(|(_, query)| query.timing != Timing::Unaligned);
    let round_before = BUSY_ROUNDS.start() - 1;
    let dashboard = Dashboard {
        client: trial.server.client().clone(),
        workload: trial.workload,
        panels: panels.map(|(index, _)| index).take(PANELS).collect(),
        round: AtomicUsize::new(round_before),
        is_over: AtomicBool::new(false),
        answers: Mutex::default(),
    };
    trial.feed_round(round_before)?;
    // The dashboard has been open for a while: caches are filled and grids are learned.
    for _ in 0..2 {
        trial.contender.settle(&trial.server)?;
        dashboard.panels.iter().try_for_each(|panel| dashboard.ask(*panel).map(drop))?;
    }
    trial.contender.settle(&trial.server)?;

    let started = Instant::now();
    let mut times = thread::scope(|scope| {
        let dashboard = &dashboard;
        let clients: Vec<_> =
            (0..CLIENTS).map(|first| scope.spawn(move || dashboard.refresh(first))).collect();
        let written = dashboard.write(trial);
        dashboard.is_over.store(true, Relaxed);
        let mut times = Vec::new();
        for client in clients {
            times.extend(client.join().map_err(|_| anyhow!("a client panicked"))??);
        }
        written.map(|()| times)
    })?;
    let each = started.elapsed().as_secs_f64() / times.len() as f64;
    times.sort();
    let mut add = |name, seconds| trial.figures.add(Measure::Clients, name, seconds, Unit::Seconds);
    add("time a query (1 / throughput)", each);
    add("median latency", times[times.len() / 2].as_secs_f64());
    add("p99 latency", times[times.len() * 99 / 100].as_secs_f64());
    for ((query, round), response) in dashboard.answers.into_inner()? {
        trial.keep(query, round, 0.0, response);
    }
    Ok(())
}

impl Dashboard<'_> {
    fn write(&self, trial: &mut Trial<'_>) -> Result<()> {
        for round in BUSY_ROUNDS {
            let started = Instant::now();
            trial.feed_round(round)?;
            trial.contender.reveal(&trial.server)?;
            self.round.store(round, Relaxed);
            thread::sleep(ROUND.saturating_sub(started.elapsed()));
        }
        Ok(())
    }

    fn refresh(&self, first: usize) -> Result<Vec<Duration>> {
        let panels = self.panels.iter().cycle().skip(first);
        panels.take_while(|_| !self.is_over.load(Relaxed)).map(|panel| self.ask(*panel)).collect()
    }

    fn ask(&self, panel: usize) -> Result<Duration> {
        let (query, round) = (&self.workload.queries[panel], self.round.load(Relaxed));
        let when = query.when(self.workload, round);
        let response = self.client.query_unread(&query.text, when, &[])?.success()?;
        let elapsed = response.elapsed;
        let mut answers = self.answers.lock().map_err(|_| anyhow!("a client panicked"))?;
        answers.entry((panel, round)).or_insert(response);
        Ok(elapsed)
    }
}
