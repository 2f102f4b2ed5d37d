//! Scrapes simulated targets, and batches their samples as a Prometheus that remote-writes does.

use anyhow::Result;

use super::request::{Request, Scrapes, Series};
use crate::model::{Labels, Millis};

/// Prometheus's default `max_samples_per_send`. A target is never split, so it may be exceeded.
const REQUEST_SAMPLES: usize = 2000;

/// Series that share their times, of one process after another.
pub(super) trait Target: Send {
    fn is_due(&self, until: Millis) -> bool;
    /// Those of the process that was scraped last.
    fn series(&self) -> &[Series];
    /// Adds the scrapes up to `until`, and stops early where the process ends.
    fn scrape_until(&mut self, until: Millis, scrapes: &mut Scrapes);
}

pub struct Sender {
    targets: Vec<Box<dyn Target>>,
    request: Request,
}

impl Sender {
    pub(super) fn new(targets: impl IntoIterator<Item: Target + 'static>) -> Self {
        let targets = targets.into_iter().map(|target| Box::new(target) as _).collect();
        Self { targets, request: Request::default() }
    }

    /// Gives `send` snappy-compressed remote write 1.0 bodies with every sample up to `until` that
    /// it has not had yet, and counts those samples.
    pub fn send_until(
        &mut self,
        until: Millis,
        send: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<usize> {
        self.send_altered_until(until, |_, _, _| {}, send)
    }

    /// As [`send_until`](Self::send_until), but `alter` may first change each value, to put a
    /// fault in. A stale marker hides a sample.
    pub fn send_altered_until(
        &mut self,
        until: Millis,
        mut alter: impl FnMut(&Labels, Millis, &mut f64),
        mut send: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<usize> {
        let request = &mut self.request;
        let samples = scrape(&mut self.targets, until, |series, scrapes| {
            let rows = scrapes.values.chunks_mut(series.len().max(1));
            for (&time, row) in scrapes.times.iter().zip(rows) {
                series.iter().zip(row).for_each(|(own, value)| alter(&own.labels, time, value));
            }
            request.push(series, scrapes);
            if request.samples() >= REQUEST_SAMPLES { send(request.finish()?) } else { Ok(()) }
        })?;
        if request.samples() > 0 {
            send(request.finish()?)?;
        }
        Ok(samples)
    }

    /// How many series the targets had at their last scrapes.
    pub fn series(&self) -> usize {
        self.targets.iter().map(|target| target.series().len()).sum()
    }
}

/// Visits each process's scrapes up to `until`, and counts their samples.
fn scrape<E>(
    targets: &mut [Box<dyn Target>],
    until: Millis,
    mut visit: impl FnMut(&[Series], &mut Scrapes) -> Result<(), E>,
) -> Result<usize, E> {
    let (mut scrapes, mut samples) = (Scrapes::default(), 0);
    for target in targets {
        while target.is_due(until) {
            scrapes.times.clear();
            scrapes.values.clear();
            target.scrape_until(until, &mut scrapes);
            samples += scrapes.values.len();
            visit(target.series(), &mut scrapes)?;
        }
    }
    Ok(samples)
}
