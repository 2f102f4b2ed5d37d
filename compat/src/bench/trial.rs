//! One server's turn at a workload: it is loaded, queried, restarted and measured.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::cli::client::{Pairs, Reply, Response, When};
use promgrid::model::Millis;

use super::check::{Answer, Reference};
use super::contender::Contender;
use super::feeder::Feeder;
use super::figures::{Figure, Figures, Measure, Unit};
use super::queries::Query;
use super::workload::{Name, Workload};
use super::{labels, sweep};
use crate::peers::Server;

/// A request is repeated until it has had this much time, or this many turns.
const REPEAT_FOR: Duration = Duration::from_millis(250);
const MOST_REPEATS: usize = 15;
/// Prometheus loads several times faster this way, and ends up with the same chunks.
const BULK_HISTORY: Millis = Millis::minutes(30);

pub struct Trial<'a> {
    pub contender: Contender,
    pub workload: &'a Workload,
    pub server: Server,
    feeder: Feeder,
    pub figures: Figures,
    /// promgrid's, to be checked.
    pub answers: Vec<Answer>,
    /// Prometheus's answers, and any server's label lists.
    pub reference: Reference,
    /// Of ingest so far, if that is being measured.
    ingest_cpu: Option<Duration>,
}

impl<'a> Trial<'a> {
    pub fn start(contender: Contender, workload: &'a Workload) -> Result<Self> {
        let batch = match contender {
            Contender::Prometheus => BULK_HISTORY.0 / workload.fleet.interval.0,
            _ => workload.batch,
        };
        Ok(Self {
            contender,
            workload,
            server: contender.launch(workload).start()?,
            feeder: Feeder::new(&workload.fleet, workload.series_per_target, batch)?,
            figures: Figures::default(),
            answers: Vec::new(),
            reference: Reference::default(),
            ingest_cpu: None,
        })
    }

    /// Writes the history. Prometheus gets it in bulk, so its cost does not count.
    pub fn load(&mut self) -> Result<()> {
        let (server, mut memory) = (&self.server, 0);
        let (started, cpu_before) = (Instant::now(), server.cpu_time()?);
        self.feeder.feed(server.client(), self.workload.end, || {
            memory = memory.max(server.anonymous_memory()?);
            Ok(())
        })?;
        if self.workload.name == Name::Sweep && self.contender != Contender::VictoriaMetrics {
            // VictoriaMetrics has no functions for them.
            sweep::send_native_histograms(server.client(), self.workload)?;
        }
        let elapsed = started.elapsed();
        self.contender.settle(server)?;
        eprintln!("  loaded {} samples in {elapsed:.1?}", self.feeder.samples);
        if self.contender != Contender::Prometheus && self.workload.measures_resources() {
            self.ingest_cpu = Some(server.cpu_time()? - cpu_before);
            let memory = memory.max(server.anonymous_memory()?) as f64;
            self.figures.add(Measure::Resources, "anonymous memory, peak", memory, Unit::Bytes);
        }
        self.contender.optimise(server)
    }

    pub fn query(&mut self) -> Result<()> {
        self.raw()?;
        if self.workload.name == Name::Million {
            labels::time(self)?;
        }
        if self.contender == Contender::Promgrid { self.approximate() } else { Ok(()) }
    }

    /// Stops the server, whose last flush counts as ingest.
    pub fn finish(&mut self) -> Result<()> {
        let restarts = self.workload.name == Name::Million;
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
            let each = (cpu + stopping).as_secs_f64() / self.feeder.samples as f64;
            self.figures.add(Measure::Resources, "ingest CPU a sample", each, Unit::Seconds);
        }
        Ok(())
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
            let response = fastest(self.contender, || self.ask(query, self.contender.raw()))?;
            self.record(Measure::Raw, query, &response);
            match self.contender {
                Contender::Promgrid => {
                    self.answers.push(Answer { query: index, error: 0.0, response })
                }
                Contender::Prometheus => {
                    drop(self.reference.responses.insert(query.name.clone(), response))
                }
                Contender::VictoriaMetrics => {}
            }
        }
        Ok(())
    }

    /// Only a query's first request is timed, as the server learns from it.
    fn approximate(&mut self) -> Result<()> {
        for (index, query) in self.workload.queries.iter().enumerate() {
            let Some(error) = query.error else { continue };
            self.contender.settle(&self.server)?;
            // A trivial request wakes the cores.
            self.server.client().query_unread("1+1", When::Instant(self.workload.end), &[])?;
            let response = self.ask(query, &[("accuracy", &error.to_string())])?;
            self.record(Measure::First, query, &response);
            self.answers.push(Answer { query: index, error, response });
        }
        Ok(())
    }

    fn ask(&self, query: &Query, parameters: Pairs<'_>) -> Result<Response> {
        self.server.client().query_unread(&query.text, query.when(self.workload), parameters)
    }

    /// A refusal or an empty answer earns no figure.
    fn record(&mut self, measure: Measure, query: &Query, response: &Response) {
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
            (query.name.clone(), response.elapsed.as_secs_f64(), note.unwrap_or_default());
        self.figures.push(measure, Figure { name, value, unit: Unit::Seconds, note });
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
