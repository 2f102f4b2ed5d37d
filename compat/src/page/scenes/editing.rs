//! Typing a query.

use anyhow::Result;

use super::{LINES, Stage, TABS_TO_THE_BOX};
use crate::page::browser::key::{CONTROL, DOWN, ENTER, RIGHT, TAB};
use crate::page::data::{WIDE_METRICS, WIDE_VALUES};

pub fn keyboard(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[])?;
    browser.expect_text(".examples a", "queue_latency_seconds")?;
    stage.look("welcome")?;
    browser.press(&TAB.repeat(TABS_TO_THE_BOX))?;
    browser.press("sum(cpu")?;
    browser.expect_text("[role=option]", "cpu_seconds_total")?;
    browser.press(&DOWN.repeat(2))?;
    stage.picture("completion", "light")?;
    browser.press(&format!("{ENTER}{{zo"))?;
    browser.expect_count("[role=option]", 1)?;
    browser.press(&format!("{TAB}=\"us"))?;
    browser.expect_text("[role=option]", "us-east-1a")?;
    browser.expect_count("[role=option]", 1)?;
    browser.press(&format!("{TAB}}}){ENTER}"))?;
    browser.expect_text("textarea", r#"sum(cpu_temperature_celsius{zone="us-east-1a"})"#)?;
    browser.expect_count(LINES, 1)?;
    // Past Run, to the choice of graph or table.
    browser.press(&format!("{TAB}{TAB}{RIGHT}"))?;
    browser.expect_text("th", "Value")?;
    browser.back()?;
    browser.expect_count(LINES, 1)
}

/// Types at the `|`, and takes the first completion once that is `offered`.
fn complete(stage: &Stage, text: &str, typed: &str, offered: &str) -> Result<()> {
    let browser = &stage.browser;
    let (before, after) = text.split_once('|').unwrap_or((text, ""));
    stage.open(&[("q", &format!("{before}{after}")), ("range", "1m")])?;
    let cursor = before.len();
    let place = format!("box.focus(), box.setSelectionRange({cursor}, {cursor})");
    browser.evaluate(&format!("(box => ({place}))(document.querySelector('textarea'))"))?;
    browser.press(typed)?;
    browser.expect_text("[role=option]:first-child", offered)?;
    browser.press(TAB)
}

pub fn inside_a_word(stage: &mut Stage) -> Result<()> {
    let cases = [
        (
            r#"up{zone="us-|st-1a", job="api"}"#,
            "e",
            "us-east",
            r#"up{zone="us-east-1a", job="api"}"#,
        ),
        (r#"up{job="|, zone="x"}"#, "b", "billing", r#"up{job="billing", zone="x"}"#),
        ("sum(rpc.ser|er.calls)", "v", "rpc.server", r#"sum({"rpc.server.calls"})"#),
        (r#"{"rpc.ser|er.calls"}"#, "v", "rpc.server", r#"{"rpc.server.calls"}"#),
        (r#"{"service.name"="front.|r"}"#, "d", "front.door", r#"{"service.name"="front.door"}"#),
        ("ira|(up[5m])", "t", "irate", "irate(up[5m])"),
        ("rate(http_request|_total[5m])", "s", "requests", "rate(http_requests_total[5m])"),
    ];
    for (text, typed, offered, completed) in cases {
        complete(stage, text, typed, offered)?;
        stage.browser.expect_typed(completed)?;
    }
    complete(stage, "sum(|)", "memory_u", "memory_used_bytes")?;
    stage.browser.expect_typed("sum(memory_used_bytes)")?;
    stage.browser.press_with(CONTROL, "z")?;
    stage.browser.expect_typed("sum(memory_u)")
}

pub fn among_thousands(stage: &mut Stage) -> Result<()> {
    let metric = format!("wide_metric_{}", WIDE_METRICS - 1);
    complete(stage, &format!("ic_{}", (WIDE_METRICS - 1) / 10), "9", "wide_metric_599")?;
    stage.browser.expect_typed(&metric)?;
    let id = (WIDE_VALUES - 1).to_string();
    let (start, last) = id.split_at(id.len() - 1);
    complete(stage, &format!("wide{{id=\"{start}|\"}}"), last, &id)?;
    stage.browser.expect_typed(&format!("wide{{id=\"id-{id}\"}}"))
}
