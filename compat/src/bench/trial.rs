//! One server's turn at a workload: it is loaded, queried, restarted and measured.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::cli::client::{Pairs, Reply, Response, When};
use promgrid::model::Steps;

use super::check::{Answer, Reference};
use super::contender::Contender;
use super::feeder::Feeder;
use super::figures::{Figure, Figures, Measure, Unit};
use super::queries::Query;
use super::workload::{APPROXIMATE_ROUNDS, BUSY_ROUNDS, EXACT_ROUNDS, Name, Workload};
use super::{Group, clients, labels, plans, sweep};
use crate::peers::Server;

/// A request is repeated until it has had this much time, or this many turns.
const REPEAT_FOR: Duration = Duration::from_millis(250);
const MOST_REPEATS: usize = 15;
/// Refreshes are timed from the third request on.
const UNTIMED_REQUESTS: usize = 2;

pub struct Trial<'a> {
    pub contender: Contender,
    pub workload: &'a Workload,
    pub groups: &'a [Group],
    pub server: Server,
    pub feeder: Feeder,
    pub figures: Figures,
    /// promgrid's, to be checked.
    pub answers: Vec<Answer>,
    /// Prometheus's answers, and any server's label lists.
    pub reference: Reference,
    /// Of ingest so far, if that is being measured.
    ingest_cpu: Option<Duration>,
    loaded_samples: usize,
}

impl<'a> Trial<'a> {
    /// `batch` is how many samples of a series go in one request.
    pub fn new(
        contender: Contender,
        workload: &'a Workload,
        groups: &'a [Group],
        server: Server,
        batch: i64,
    ) -> Result<Self> {
        Ok(Self {
            contender,
            workload,
            groups,
            server,
            feeder: Feeder::new(&workload.fleet, workload.series_per_target, batch)?,
            figures: Figures::default(),
            answers: Vec::new(),
            reference: Reference::default(),
            ingest_cpu: None,
            loaded_samples: 0,
        })
    }

    /// Writes the history. Its cost counts only if it is sent as the workload says.
    pub fn load(&mut self, is_measured: bool) -> Result<()> {
        let (server, mut memory) = (&self.server, 0);
        let (started, cpu_before) = (Instant::now(), server.cpu_time()?);
        self.feeder.feed(server.client(), self.workload.end, || {
            memory = memory.max(server.anonymous_memory()?);
            Ok(())
        })?;
        self.loaded_samples = self.feeder.samples;
        if self.workload.name == Name::Sweep && self.contender != Contender::VictoriaMetrics {
            // VictoriaMetrics has no functions for them.
            sweep::send_native_histograms(server.client(), self.workload)?;
        }
        let elapsed = started.elapsed();
        self.contender.settle(server)?;
        eprintln!("  loaded {} samples in {elapsed:.1?}", self.loaded_samples);
        if is_measured && self.workload.measures_resources() {
            self.ingest_cpu = Some(server.cpu_time()? - cpu_before);
            let memory = memory.max(server.anonymous_memory()?) as f64;
            self.figures.add(Measure::Resources, "anonymous memory, peak", memory, Unit::Bytes);
        }
        self.contender.optimise(server)
    }

    pub fn query(&mut self) -> Result<()> {
        self.raw()?;
        if self.wants(Group::Labels) {
            labels::time(self)?;
        }
        if self.contender == Contender::Prometheus {
            // It has no cache or summary, so later rounds are needed only for their answers.
            return self.later_answers();
        }
        let (approximate, exact) = (self.wants(Group::Refresh), self.wants(Group::ExactRefresh));
        let is_ours = self.contender == Contender::Promgrid;
        if is_ours && (approximate || self.wants(Group::First)) {
            self.refresh(Measure::Refresh, if approximate { APPROXIMATE_ROUNDS } else { 0..=0 })?;
        }
        // A peer's cache is the rival of both kinds of refresh.
        if exact || approximate && !is_ours {
            self.refresh(Measure::ExactRefresh, EXACT_ROUNDS)?;
        }
        if is_ours && self.wants(Group::Plans) {
            plans::time(self)?;
        }
        if self.wants(Group::Clients) {
            clients::time(self)?;
        }
        Ok(())
    }

    /// Stops the server, whose last flush counts as ingest.
    pub fn finish(&mut self) -> Result<()> {
        let restarts = self.wants(Group::Restart);
        if restarts {
            self.contender.optimise(&self.server)?;
            self.time_restart("ready after a crash")?;
            self.contender.settle(&self.server)?;
        }
        let is_only_reference =
            self.contender == Contender::Prometheus && self.ingest_cpu.is_none();
        if !restarts && is_only_reference || !self.workload.measures_resources() {
            return Ok(());
        }
        self.stop()?;
        let (raw, all) = self.contender.disk(&self.server.data_folder())?;
        let samples = self.feeder.samples as f64;
        for (name, bytes) in [("disk a sample, raw", raw), ("disk a sample, in all", all)] {
            self.figures.add(Measure::Resources, name, bytes as f64 / samples, Unit::Bytes);
        }
        if restarts {
            self.time_restart("ready after a clean stop")?;
        }
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        let before = self.server.cpu_time()?;
        let stopping = self.server.stop()? - before;
        if let Some(cpu) = self.ingest_cpu.take() {
            let each = (cpu + stopping).as_secs_f64() / self.loaded_samples as f64;
            self.figures.add(Measure::Resources, "ingest CPU a sample", each, Unit::Seconds);
        }
        Ok(())
    }

    pub fn wants(&self, group: Group) -> bool {
        self.groups.contains(&group)
    }

    /// Writes the samples up to the end of this round.
    pub fn feed_round(&mut self, round: usize) -> Result<()> {
        self.feeder.feed(self.server.client(), self.workload.end_of(round), || Ok(()))
    }

    /// Until the first answer that needs the data, so that loading it lazily gains nothing.
    fn time_restart(&mut self, name: &str) -> Result<()> {
        let ready = self.server.restart()?;
        let probe = r#"count(up{job="api"})"#;
        let reply = self.server.client().query(probe, When::Instant(self.workload.end), &[])?;
        let seconds = (ready + reply.elapsed).as_secs_f64();
        ensure!(!reply.data()?.series.is_empty(), "{} lost its data", self.contender);
        self.figures.add(Measure::Resources, name, seconds, Unit::Seconds);
        Ok(())
    }

    fn raw(&mut self) -> Result<()> {
        for (index, query) in self.workload.queries.iter().enumerate() {
            let response = fastest(self.contender, || self.ask(query, 0, self.contender.raw()))?;
            if self.contender == Contender::Prometheus {
                self.reference.add(query, &response);
            }
            self.record(Measure::Raw, query, &response, response.elapsed);
            self.keep(index, 0, 0.0, response);
        }
        Ok(())
    }

    /// Every panel is asked once a round, and a step of new data arrives between rounds.
    fn refresh(&mut self, measure: Measure, rounds: RangeInclusive<usize>) -> Result<()> {
        let queries = self.workload.queries.iter().enumerate();
        let panels = queries.filter(|(_, query)| query.error.is_some());
        let mut panels: Vec<_> = panels.map(|(index, query)| (index, query, Vec::new())).collect();
        for round in rounds.clone() {
            self.feed_round(round)?;
            self.contender.settle(&self.server)?;
            for (index, query, times) in &mut panels {
                let error = query.error.filter(|_| measure == Measure::Refresh);
                let response = self.ask_once(query, round, error)?;
                times.push(response.elapsed);
                if round == 0 {
                    self.record(Measure::First, query, &response, response.elapsed);
                    // What the request taught the advisor must not slow the next one down.
                    self.contender.pause(&self.server)?;
                } else if round == *rounds.end() {
                    let timed = &mut times[UNTIMED_REQUESTS..];
                    timed.sort();
                    self.record(measure, query, &response, timed[timed.len() / 2]);
                }
                self.keep(*index, round, error.unwrap_or(0.0), response);
            }
        }
        Ok(())
    }

    /// A request that cannot be repeated follows a trivial one, which wakes the cores.
    fn ask_once(&self, query: &Query, round: usize, error: Option<f64>) -> Result<Response> {
        self.server.client().query_unread("1+1", When::Instant(self.workload.end), &[])?;
        let accuracy = error.map(|error| error.to_string());
        self.ask(query, round, accuracy.as_deref().map(|own| ("accuracy", own)).as_slice())
    }

    fn later_answers(&mut self) -> Result<()> {
        let busy = self.wants(Group::Clients);
        if !(busy || self.wants(Group::Refresh) || self.wants(Group::ExactRefresh)) {
            return Ok(());
        }
        let rounds = *if busy { BUSY_ROUNDS } else { EXACT_ROUNDS }.end();
        self.feed_round(rounds)?;
        for query in self.workload.queries.iter().filter(|query| busy || query.error.is_some()) {
            let (first, last) = (query.end(self.workload, 1), query.end(self.workload, rounds));
            let steps = Steps::between(first, last, self.workload.step);
            let response =
                self.server.client().query_unread(&query.text, When::Range(steps), &[])?;
            self.reference.add(query, &response);
        }
        Ok(())
    }

    fn ask(&self, query: &Query, round: usize, parameters: Pairs<'_>) -> Result<Response> {
        let when = query.when(self.workload, round);
        self.server.client().query_unread(&query.text, when, parameters)
    }

    /// A refusal or an empty answer earns no figure.
    pub fn record(&mut self, measure: Measure, query: &Query, response: &Response, time: Duration) {
        let reply = Reply::read(response);
        let reply = reply
            .ok()
            .filter(|reply| reply.outcome.as_ref().is_ok_and(|data| !data.series.is_empty()));
        let Some(reply) = reply else {
            return eprintln!("  no data for {} (HTTP {})", query.name, response.status);
        };
        let note = reply
            .accuracy
            .filter(|used| !used.kinds.is_empty())
            .map(|used| format!("{:.0}% from {}", 100.0 * used.summarised, used.kinds.join(", ")));
        let (name, value, note) =
            (query.name.clone(), time.as_secs_f64(), note.unwrap_or_default());
        self.figures.push(measure, Figure { name, value, unit: Unit::Seconds, note });
    }

    pub fn keep(&mut self, query: usize, round: usize, error: f64, response: Response) {
        if self.contender == Contender::Promgrid {
            self.answers.push(Answer { query, round, error, response });
        }
    }
}

/// The quickest of a few repeats: the one least disturbed by cold caches and by other processes.
pub fn fastest(
    contender: Contender,
    mut request: impl FnMut() -> Result<Response>,
) -> Result<Response> {
    let mut best = request()?;
    let mut spent = best.elapsed;
    for repeat in 1..MOST_REPEATS {
        if best.elapsed > contender.slow() || repeat > 1 && spent > REPEAT_FOR {
            break;
        }
        let response = request()?;
        spent += response.elapsed;
        if response.elapsed < best.elapsed {
            best = response;
        }
    }
    Ok(best)
}
