//! Generated samples, and how they get into both servers.

use std::collections::BTreeMap;

use anyhow::Result;
use promgrid::ingest::{Encoder, FloatSample, Points, Version};
use promgrid::model::{Histogram, HistogramSample, Labels, METRIC_NAME, Millis};
use rand::prelude::*;

use super::{demo, troubled};
use crate::peers::Server;

/// 23:00 UTC on a leap day, so that the hour, the day and the month all turn within the data.
pub const START: Millis = Millis::seconds(1_709_247_600);
pub const LENGTH: Millis = Millis::minutes(90);
const REQUEST_SPAN: Millis = Millis::minutes(10);
/// promgrid is restarted before this request, which leaves its samples in a block and in the head.
const RESTART_BEFORE: i64 = 7;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DataSet {
    /// The `demo_*` metrics that the PromQL compliance queries expect
    Demo,
    /// Churn, gaps, resets, jitter, stale markers, NaN, infinities and native histograms
    Troubled,
}

/// Samples by the request that carries them.
#[derive(Default)]
pub struct Recording(BTreeMap<i64, BTreeMap<Labels, Points>>);

impl DataSet {
    pub fn load(self, seed: u64, reference: &Server, ours: &mut Server) -> Result<()> {
        let (mut recording, mut random) = (Recording::default(), StdRng::seed_from_u64(seed));
        match self {
            Self::Demo => demo::record(&mut recording, &mut random),
            Self::Troubled => troubled::record(&mut recording, &mut random),
        }
        let mut encoder = Encoder::new(Version::V2);
        let headers =
            [("content-type", Version::V2.content_type()), ("content-encoding", "snappy")];
        for (number, request) in recording.0 {
            if number == RESTART_BEFORE {
                ours.stop()?;
                ours.restart()?;
            }
            request.iter().for_each(|(labels, points)| encoder.series(labels, points, None));
            let body = encoder.finish().body;
            for server in [reference, ours] {
                server.client().post("/api/v1/write", &headers, &body)?.success()?;
            }
        }
        Ok(())
    }
}

impl Recording {
    pub fn float(&mut self, series: &Labels, time: Millis, value: f64) {
        self.points(series, time).floats.push(FloatSample { time, start: Millis::ZERO, value });
    }

    pub fn histogram(&mut self, series: &Labels, time: Millis, value: Histogram) {
        self.points(series, time).histograms.push(HistogramSample {
            time,
            start: Millis::ZERO,
            value,
        });
    }

    fn points(&mut self, series: &Labels, time: Millis) -> &mut Points {
        let request = self.0.entry((time - START).0 / REQUEST_SPAN.0).or_default();
        request.entry(series.clone()).or_default()
    }
}

/// One of a target's series.
pub fn series(target: &Labels, metric: &str, more: &[(&str, &str)]) -> Labels {
    target.iter().chain(more.iter().copied()).chain([(METRIC_NAME, metric)]).collect()
}
