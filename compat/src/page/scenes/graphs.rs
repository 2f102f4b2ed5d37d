//! Reading a graph.

use anyhow::{Result, ensure};
use promgrid::cli::demo::fleet::JOBS;

use super::{LINES, RATES, RUN, Stage};
use crate::page::browser::key::LEFT;

const TOOLTIP_TIME: &str = "document.querySelector('.tooltip b').textContent";

pub fn zoom_and_share(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", RATES), ("summaries", "off")])?;
    browser.expect_count(LINES, JOBS.len())?;
    browser.expect_text(".toolbar", "Drag to zoom")?;
    stage.look("graph")?;
    browser.click(".graph")?;
    let before = browser.evaluate(TOOLTIP_TIME)?;
    browser.press(LEFT)?;
    browser.expect(&format!("{TOOLTIP_TIME} < {before}"))?;
    stage.picture("tooltip", "light")?;
    browser.click_text(".legend button", r#"{job="auth"}"#)?;
    browser.expect_count(LINES, 1)?;
    browser.drag(".graph", -100, 100)?;
    browser.expect("/range=\\d+[sm]/.test(location.hash) && /end=\\d+/.test(location.hash)")?;
    browser.settle()?;

    // Whoever follows the link sees the same.
    let view = "[document.querySelector('.graph svg').textContent, location.href]";
    browser.expect_count(LINES, 1)?;
    let zoomed = browser.evaluate(view)?;
    browser.share()?;
    browser.expect_count(LINES, 1)?;
    browser.expect_text("[aria-pressed=true]", "auth")?;
    ensure!(browser.evaluate(view)? == zoomed, "the link shows another graph");
    // Its end is shown in local time, and must come back from there unchanged.
    browser.click(RUN)?;
    browser.settle()?;
    ensure!(browser.evaluate("location.href")? == zoomed[1], "running it again moves the end");

    for (selector, text, gone) in
        [("#linked a", "summaries=off ×", "summaries"), (".toolbar button", "Last hour", "end=")]
    {
        browser.click_text(selector, text)?;
        browser.expect(&format!("!location.hash.includes('{gone}')"))?;
        browser.settle()?;
    }
    browser.click_text(".toolbar button", "Zoom out")?;
    browser.expect_text("[name=range]", "2h")?;
    browser.settle()?;
    browser.click("[aria-pressed=true]")?;
    browser.expect_count(LINES, JOBS.len())
}

/// The samples are far fewer than one step of these ranges.
pub fn long_ranges(stage: &mut Stage) -> Result<()> {
    for range in ["30d", "1y"] {
        stage.open(&[("q", "sum(up)"), ("range", range)])?;
        stage.browser.expect_text(".legend td:last-child", "60")?;
        stage.browser.evaluate("document.querySelector('.graph').focus()")?;
        stage.browser.press(LEFT)?;
        stage.browser.expect(&format!("Date.now() - new Date({TOOLTIP_TIME}) < 60000"))?;
    }
    Ok(())
}

/// The ladder's rungs are flat lines at 1 to 20.
pub fn twenty_series(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", "ladder"), ("range", "10m")])?;
    browser.expect_count(LINES, 20)?;
    let colours =
        format!("[...document.querySelectorAll('{LINES}')].map(e => getComputedStyle(e).stroke)");
    browser.expect(&format!("new Set({colours}).size === 20"))?;
    // Labels sort as text: 1, 10 to 19, 2, 20, 3.
    browser.click(&format!("{LINES}:nth-child(14)"))?;
    browser.expect_text(".tooltip .pointed", r#"rung="3""#)
}

pub fn figures(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", "stored_bytes")])?;
    browser.expect_text(".legend td:last-child", "2.609G")?;
    stage.open(&[("q", "sent_bytes_total")])?;
    browser.expect_text(".legend td:last-child", "2,609,000,059")?;
    stage.look("counter")?;
    for show in ["graph", "table"] {
        stage.open(&[("q", "last_over_time(traced[1h])"), ("show", show)])?;
        browser.expect_text("td:last-child", "8.4")?;
        stage.look(&format!("long-label-{show}"))?;
    }
    stage.open(&[("q", "shard_latency_seconds")])?;
    browser.expect_text(".notice.warn", "200 of 1,500")?;
    stage.look("truncated")
}

pub fn band(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    let query = "quantile by (zone) (0.9, queue_latency_seconds)";
    stage.open(&[("q", query)])?;
    browser.expect_text(".facts", "Accuracy\nexact")?;
    browser.expect_count(LINES, 3)?;
    browser.expect_count(".band", 0)?;
    // Whether a summary pays depends on the fleet's size, so this asks for one by its kind.
    stage.open(&[("q", query), ("summaries", "ddsketch")])?;
    browser.click("[name=accuracy][value='0.05']")?;
    browser.expect_text(".facts", "Accuracy\nwithin")?;
    browser.expect_count(".band", 3)?;
    browser.expect(
        "(([band, line]) => band.y < line.y && band.y + band.height > line.y + line.height)
            (['.band', '.line'].map(kind => document.querySelector(kind).getBBox()))",
    )?;
    stage.look("band")
}

/// Each scrape of 15 s adds 6 to the middle bucket, of 10 in all.
pub fn heat_map(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", "increase(call_seconds[1m]) / 4"), ("range", "15m")])?;
    browser.expect("document.querySelector('.heat[d^=M]') !== null")?;
    stage.look("heat-map")?;
    browser.click_text(".legend button", r#"{job="slow"}"#)?;
    browser.click(".graph")?;
    browser.expect_text(".tooltip", "1 to 2\n6\n")?;
    browser.expect_text(".tooltip", "all buckets\n10")
}
