//! The views of the server itself.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, anyhow, ensure};
use promgrid::cli::client::When;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis, STALE_MARKER, Steps};
use rustix::process::Signal;
use serde_json::Value;

use super::{LINES, RATES, Stage};
use crate::page::browser::key::ENTER;
use crate::peers::wait_for;

const PATIENCE: Duration = Duration::from_secs(60);
const RULES: &str = r#"
groups:
  - name: fleet
    interval: 1s
    rules:
      - {record: "job:up:sum", expr: "sum by (job) (up)"}
      - {record: doubled, expr: "up + on (job) up"}
      - alert: ApiIsUp
        expr: count by (job) (up{job="api"}) > 0
        annotations: {summary: "{{ $value }} pods of {{ $labels.job }} answer."}
      - {alert: AuthIsUp, expr: 'count(up{job="auth"}) > 0', for: 1h}
"#;

/// Waits until a row of the list at `path` has this text.
fn wait_for_row(stage: &Stage, path: &str, text: &str) -> Result<()> {
    wait_for(&format!("{text} in {path}"), PATIENCE, || {
        let data: Value = stage.server.client().data(path, &[])?;
        Ok(data.to_string().contains(text).then_some(()))
    })
}

pub fn grids(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", RATES)])?;
    wait_for_row(stage, "/api/v1/grids", "increments")?;
    browser.click("nav [data-view=grids]")?;
    browser.expect_text("td", "sum by (job) (rate(")?;
    browser.expect_text(".facts", "Budget\n")?;
    stage.look("grids")?;
    browser.click("#filter-form input")?;
    browser.press(&format!("sums rate{ENTER}"))?;
    browser.expect(
        "(rows => rows.length > 0 && rows.every(row => row.innerText.includes('sums of rate')))
            ([...document.querySelectorAll('tbody tr')])",
    )
}

pub fn usage(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", "sum(memory_used_bytes)")])?;
    // Counting series is no use of them.
    stage.open(&[("view", "cardinality"), ("within", "build_info")])?;
    let path = "/api/v1/status/usage?match[]=memory_used_bytes";
    wait_for("the query to be counted", PATIENCE, || {
        let rows: Vec<Value> = stage.server.client().data(path, &[])?;
        Ok(rows.iter().all(|row| row["queries"] != 0).then_some(()))
    })?;
    stage.open(&[("view", "usage")])?;
    browser.expect_text("tr:has([href*=memory_used_bytes])", " ago")?;
    stage.look("usage")?;
    browser.click("[name=unused]")?;
    browser.expect_count("[href*='within=memory_used_bytes']", 0)?;
    browser.expect_text("tr:has([href*=build_info])", "never")?;
    stage.open(&[("view", "usage"), ("per", "rung")])?;
    browser.expect_text("tr", "20\t1\t1\t60\t")
}

pub fn activity(stage: &mut Stage) -> Result<()> {
    /// Sorts 3,600 values for each of two million points.
    const SLOW: &str = "mad_over_time((queue_latency_seconds * time())[1h:1s])";
    let (browser, client, now) = (&stage.browser, stage.server.client(), Millis::now());
    let steps = Steps::between(now - Millis::hours(1), now, Millis::seconds(1));
    let reply = thread::scope(|scope| {
        let asker = scope.spawn(|| client.query(SLOW, When::Range(steps), &[("timeout", "30s")]));
        wait_for_row(stage, "/api/v1/status/active_queries", "mad_over_time")?;
        stage.open(&[("view", "activity")])?;
        browser.expect_text(".card:first-child td", SLOW)?;
        stage.look("activity")?;
        browser.click_text("td button", "Cancel")?;
        browser.expect_text("td", "cancelled")?;
        asker.join().map_err(|_| anyhow!("the asker panicked"))?
    })?;
    let kind = reply.outcome.err().map(|refusal| refusal.kind);
    ensure!(kind.as_deref() == Some("canceled"), "the query was not cancelled: {kind:?}");
    wait_for("the query to end", PATIENCE, || {
        Ok(client
            .data::<Vec<Value>>("/api/v1/status/active_queries", &[])?
            .is_empty()
            .then_some(()))
    })?;
    stage.open(&[("view", "activity"), ("filter", "mad_")])?;
    browser.expect_text(".card:first-child", "No query is running")?;
    browser.expect_text(".card:last-child td", "mad_over_time")
}

pub fn rules(stage: &mut Stage) -> Result<()> {
    let (browser, folder) = (&stage.browser, stage.server.folder());
    fs::write(folder.join("rules.yml"), RULES)?;
    fs::write(folder.join("config.yml"), "rule_files: [rules.yml]")?;
    stage.server.signal(Signal::HUP)?;
    wait_for_row(stage, "/api/v1/rules", "pending")?;
    stage.open(&[("view", "rules")])?;
    browser.expect_text(".facts", "Firing\n1\nPending\n1\nRules\n4\nFailing\n1")?;
    browser.expect_text("td", "3 pods of api answer.")?;
    browser.expect_text(".fault", "duplicate series")?;
    stage.look("rules")?;
    browser.click_text("td a", "sum by (job) (up)")?;
    browser.expect_count(LINES, 20)
}

/// Ten users on two hosts, of whom one has left and one was deleted.
pub fn cardinality(stage: &mut Stage) -> Result<()> {
    let metric = if stage.is_proxied { "visits" } else { "sessions" };
    let (mut encoder, now) = (Encoder::new(Version::V1), Millis::now() - Millis::seconds(2));
    for (user, host) in (0..10).flat_map(|user| [(user, "a"), (user, "b")]) {
        let labels =
            Labels::from([("__name__", metric), ("host", host), ("user", &user.to_string())]);
        let last = if user == 0 { STALE_MARKER } else { 1.0 };
        encoder.floats(&labels, [(now - Millis::seconds(15), 1.0), (now, last)]);
    }
    stage.write(&encoder.finish().body)?;
    let deleted = format!("{metric}{{user=\"1\"}}");
    let path = "/api/v1/admin/tsdb/delete_series";
    stage.server.client().post_form(path, &[("match[]", &deleted)])?.success()?;
    stage.server.stop()?;
    stage.server.restart()?;

    let browser = &stage.browser;
    stage.open(&[("view", "cardinality")])?;
    browser.expect_text("tr", "config_limit\t1,620")?;
    stage.look("cardinality")?;
    stage
        .open(&[("view", "cardinality"), ("within", &format!("{{__name__=~\"up|{metric}\"}}"))])?;
    browser.expect_text("tr", &format!("{metric}\t16"))?;
    browser.click_text("td a", metric)?;
    browser.expect_text(".facts", "Active series\n16")?;
    browser.expect_text("tbody tr:first-child", "user\t8")?;
    browser.click_text("td a", "host")?;
    browser.expect_text("tr", "b\t8")?;
    stage.look("cardinality-label")
}
