//! A soak's figures, and the verdict on them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use promgrid::cli::units::ByteSize;

/// How much slower than when quiet the slowest hundredth of writes may get.
const ALLOWED_SLOWDOWN: f64 = 5.0;

#[derive(Default)]
pub struct Outcome {
    /// How the server ended before its time.
    pub death: Option<String>,
    pub peak_memory: u64,
    pub quiet_writes: Latencies,
    pub loaded_writes: Latencies,
    pub health: Latencies,
    pub cheap_query: Latencies,
    pub writes: Statuses,
    pub burst: Statuses,
    pub queries: Statuses,
    pub restart: Duration,
    pub lost_requests: usize,
}

impl Outcome {
    fn slowdown(&self) -> f64 {
        self.loaded_writes.quantile(0.99).div_duration_f64(self.quiet_writes.quantile(0.99))
    }

    pub fn faults(&self) -> Vec<String> {
        let is_turned_away = |status: &Option<u16>| matches!(status, Some(500..));
        let faults = [
            (self.lost_requests > 0, "lost acknowledged samples"),
            (self.writes.0.keys().any(is_turned_away), "turned steady writes away"),
            (self.health.failed + self.cheap_query.failed > 0, "failed small requests"),
            (
                self.slowdown().is_nan() || self.slowdown() > ALLOWED_SLOWDOWN,
                "slowed writes too much",
            ),
        ];
        let found = faults.into_iter().filter(|(found, _)| *found).map(|(_, fault)| fault.into());
        self.death.clone().into_iter().chain(found).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = |name: &str, value: &dyn fmt::Display| writeln!(f, "  {name:<28}{value}");
        line("survival", &self.death.as_deref().unwrap_or("ran to the end"))?;
        line("peak anonymous memory", &ByteSize(self.peak_memory))?;
        line("writes when quiet", &self.quiet_writes)?;
        line("writes under load", &self.loaded_writes)?;
        line("p99 under load / when quiet", &format_args!("{:.1}", self.slowdown()))?;
        line("health checks", &self.health)?;
        line("cheap queries", &self.cheap_query)?;
        line("steady writes, by status", &self.writes)?;
        line("burst writes, by status", &self.burst)?;
        line("heavy queries, by status", &self.queries)?;
        line("restart after kill -9", &format_args!("{:.1?}", self.restart))?;
        line("acknowledged requests lost", &self.lost_requests)
    }
}

#[derive(Default)]
pub struct Latencies {
    pub times: Vec<Duration>,
    pub failed: usize,
}

impl Latencies {
    fn quantile(&self, share: f64) -> Duration {
        let mut times = self.times.clone();
        times.sort_unstable();
        let rank = (times.len() as f64 * share).ceil() as usize;
        times.get(rank.saturating_sub(1)).copied().unwrap_or_default()
    }
}

impl FromIterator<Duration> for Latencies {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        Self { times: times.into_iter().collect(), failed: 0 }
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, p99, worst] = [0.5, 0.99, 1.0].map(|share| self.quantile(share));
        write!(f, "p50 {median:.1?}, p99 {p99:.1?}, worst {worst:.1?} of {}", self.times.len())?;
        if self.failed > 0 {
            write!(f, "; {} more failed", self.failed)?;
        }
        Ok(())
    }
}

/// How often each status was seen. `None` stands for no answer, as when the server was killed.
#[derive(Default)]
pub struct Statuses(BTreeMap<Option<u16>, usize>);

impl FromIterator<Option<u16>> for Statuses {
    fn from_iter<I: IntoIterator<Item = Option<u16>>>(statuses: I) -> Self {
        let mut counts = BTreeMap::new();
        statuses.into_iter().for_each(|status| *counts.entry(status).or_default() += 1);
        Self(counts)
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.0.iter().map(|(status, count)| match status {
            Some(status) => format!("{status}: {count}"),
            None => format!("unanswered: {count}"),
        });
        f.write_str(&Vec::from_iter(entries).join(", "))
    }
}
