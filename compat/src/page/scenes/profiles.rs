//! Finding the group that is wrong. In the demo's fleet, that is the job `reports`.

use anyhow::Result;

use super::Stage;
use crate::page::browser::key::ENTER;
use crate::page::data::SLOW_SHARD;

fn profile(stage: &Stage, selector: &str, by: &str) -> Result<()> {
    stage.open(&[("view", "profile"), ("match", selector), ("by", by)])
}

pub fn values(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    profile(stage, "queue_latency_seconds", "")?;
    browser.click("[name=by]")?;
    browser.press(&format!("jbo{ENTER}"))?;
    browser.expect_text("[role=alert]", "no label “jbo”")?;
    browser.click_text("[role=alert] a", "job")?;
    browser.expect_text("tr", "{job=\"reports\"}\tscale drift")?;
    stage.look("profile")?;
    profile(stage, "queue_latency_second", "job")?;
    browser.expect_text(".notice a", "queue_latency_seconds")?;
    profile(stage, "config_limit", "")?;
    browser.expect_text(".facts", "Median\n≈")?;
    // The rungs' last samples are few enough for exact quantiles.
    profile(stage, "ladder{rung=~\"1|2|3\"}", "")?;
    browser.expect_text(".facts", "Median\n2\n")?;
    stage.open(&[("view", "profile"), ("match", "up"), ("label", "zone")])?;
    browser.expect_text(".facts", "Distinct\n3")?;
    browser.expect_text("td", "us-east-1a")
}

pub fn rates(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    profile(stage, "http_request_duration_seconds_bucket", "job")?;
    browser.expect_text(".why", "{job=\"reports\"} has the highest median")?;
    stage.look("profile-buckets")?;
    // Its buckets lie four powers of two above the others'.
    profile(stage, "call_seconds", "job")?;
    browser.expect_text(".why", "{job=\"slow\"} has the highest median")?;
    browser.expect_text(".why", "16× the typical")?;
    // Every CPU is idle for most of the time.
    profile(stage, "cpu_seconds_total", "mode")?;
    browser.expect_text(".why", "{mode=\"idle\"} has the highest rate")?;
    browser.click("[name=read][value=values]")?;
    browser.expect_text(".facts", "Deviation")
}

pub fn many_groups(stage: &mut Stage) -> Result<()> {
    profile(stage, "shard_latency_seconds", "shard")?;
    stage.browser.expect_text("tr", &format!("{{shard=\"{SLOW_SHARD}\"}}\tscale drift"))?;
    profile(stage, "wide", "id")?;
    stage.browser.expect_text(".notice.warn", "10,000 of 10,050 groups")
}
