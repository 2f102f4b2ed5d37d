//! Times whose raw samples retention has deleted.

use std::fs;

use anyhow::Result;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis, Steps};

use super::{LINES, Stage};

const CONFIG: &str = "retention: [{match: aged, raw: 10d, summaries: 1y, resolution: 1h}]";

/// Gives `aged` twenty days, of which the older ten lose their raw samples.
fn age(stage: &mut Stage, now: Millis) -> Result<()> {
    let times = Steps::between(now - Millis::days(20), now, Millis::minutes(2)).times();
    let samples = times.map(|time| (time, 2.0 + (time.as_seconds() / 30_000.0).sin()));
    let mut encoder = Encoder::new(Version::V1);
    encoder.floats(&Labels::from([("__name__", "aged")]), samples);
    stage.write(&encoder.finish().body)?;
    fs::write(stage.server.folder().join("config.yml"), CONFIG)?;
    stage.server.stop()?;
    stage.server.restart()?;
    stage.server.client().post_form("/api/v1/admin/tsdb/clean_tombstones", &[])?.success().map(drop)
}

pub fn summaries_alone(stage: &mut Stage) -> Result<()> {
    let now = Millis::now();
    if !stage.is_proxied {
        age(stage, now)?;
    }
    let browser = &stage.browser;
    stage.open(&[("q", "avg_over_time(aged[3h])"), ("range", "20d")])?;
    browser.expect_text(".toolbar", "Where it is shaded, only summaries of 1h are left")?;
    browser.expect(&format!(
        "(([shade, line]) => Math.abs(shade.width / line.width - 0.5) < 0.1 && shade.x < line.x + 20)
            (['.shades', '{LINES}'].map(kind => document.querySelector(kind).getBBox()))"
    ))?;
    stage.look("summaries-alone")?;
    for (query, range) in [("aged", "5d"), ("sum(up)", "20d")] {
        stage.open(&[("q", query), ("range", range)])?;
        browser.expect("document.querySelector('.shades').childElementCount === 0")?;
    }
    let then = (now - Millis::days(15)).as_seconds().floor().to_string();
    stage.open(&[("q", "aged"), ("show", "table"), ("end", &then)])?;
    browser.expect_text(".notice", "Only summaries of 1h are left of this time")?;
    stage.open(&[("view", "profile"), ("match", "aged"), ("range", "20d")])?;
    browser.expect_text(".notice", "leaves out the times of which only summaries are left")?;
    stage.open(&[("view", "usage")])?;
    browser.expect_text(".card:first-child", "Where only summaries are left")?;
    browser.expect_text(".card:first-child td.number", "1h")?;
    stage.look("usage-summaries-alone")
}
