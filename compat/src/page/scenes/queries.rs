//! Tables, plans, and queries that are wrong.

use anyhow::Result;

use super::{LINES, RATES, RUN, Stage};
use crate::page::browser::key::ENTER;

pub fn table(stage: &mut Stage) -> Result<()> {
    let cases = [
        ("6 * 7", "42"),
        ("\"words\"", "words"),
        ("up{job=\"api\"}[1m]", "1 @ 2"),
        ("memory_limit_bytes", "4294967296"),
    ];
    for (query, shown) in cases {
        stage.open(&[("q", query), ("show", "table")])?;
        stage.browser.expect_text("td", shown)?;
    }
    stage.look("table")
}

pub fn plan(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    // Each pass needs a query whose result is not kept yet.
    let rank = if stage.is_proxied { 0.7 } else { 0.8 };
    let query = format!("quantile by (queue) ({rank}, queue_latency_seconds * 2)");
    let new = [("q", &*query), ("accuracy", "0.01"), ("plan", "on")];
    stage.open(&new)?;
    browser.expect_text(".facts", "Answered by\nraw samples")?;
    browser.expect_text(".why", "Answered exactly, from raw samples, because")?;
    browser.expect_count(".stage.summary", 0)?;
    browser.expect_text(".stage", "queue_latency_seconds")?;
    stage.look("plan")?;
    browser.click(RUN)?;
    browser.expect_text(".why", "results kept from earlier queries")?;
    browser.expect_text(".facts", "from summaries")?;
    browser.click("[name=show][value=table]")?;
    browser.expect_text("th", "Value")?;
    browser.expect(
        "document.querySelector('.why').innerText.includes('from raw samples, because')
            === document.querySelector('.facts').innerText.includes('raw samples')",
    )?;

    // Links from when the plan was a view of its own still lead to it.
    let query = format!("sum by (job) (rate(http_requests_total{{code=\"500\"}}[5m])) / {RATES}");
    stage.open(&[("q", &query), ("show", "plan"), ("summaries", "off")])?;
    browser.expect_text(".tree > li > .stage", "div")?;
    browser.expect_text(".tree li li .stage", "by (job)")?;
    browser.click("summary")?;
    browser.expect_text("td", "chosen")?;
    stage.look("plan-weighed")
}

pub fn misspellings(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    let cases = [
        ("sum(http_request_total)", "column 5", "http_request_total", "http_requests_total"),
        ("sum(\n  up{jbo=\"api\"})", "Line 2, column 6", "jbo", "job"),
        ("up{job=\"bliling\"}", "column 8", "\"bliling\"", "\"billing\""),
        ("sum by (zoen) (up)", "column 9", "zoen", "zone"),
        ("sum(rate(cpu_seconds_total[10s]))", "a sample every 15s", "[10s]", "[1m]"),
        ("sum(rat(cpu_seconds_total[5m]))", "unknown function", "rat", "rate"),
    ];
    for (query, said, marked, better) in cases {
        stage.open(&[("q", query)])?;
        browser.expect_text(".notice", said)?;
        browser.expect_text("mark", marked)?;
        if marked == "jbo" {
            stage.look("misspelt")?;
        }
        browser.click_text(".notice a", better)?;
        browser.expect_text("textarea", &query.replace(marked, better))?;
        browser.expect(&format!("document.querySelector('{LINES}') !== null"))?;
        browser.expect_count(".notice, mark", 0)?;
    }
    Ok(())
}

pub fn mistakes(stage: &mut Stage) -> Result<()> {
    let cases: [(&[_], _, _); 7] = [
        (&[("q", "up"), ("range", "soon")], "[role=alert]", "is no range"),
        (&[("q", "up"), ("end", "yesterday")], "[role=alert]", "is no time"),
        (&[("q", "up"), ("end", "1000000000")], ".notice", "none at this time"),
        (&[("q", "up{job=\"api\", instance=\"auth-0:8080\"}")], ".notice", "all of these labels"),
        (&[("q", "up > 1")], ".empty", "No data"),
        (&[("q", "vector(1) / 0")], ".empty", "Nothing to draw"),
        (&[("q", "up{job=\"é€\"} + 1 oops")], "mark", "oops"),
    ];
    for (state, selector, text) in cases {
        stage.open(state)?;
        stage.browser.expect_text(selector, text)?;
    }
    stage.look("syntax-error")
}

pub fn times(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    let until = |typed: &str| {
        stage.open(&[("q", "time()"), ("show", "table")])?;
        browser.click("#query-form [name=end]")?;
        browser.press(&format!("{typed}{ENTER}"))
    };
    until("2027-02-31")?;
    browser.expect_text("[role=alert]", "is no time")?;
    until("2024-02-29T12:00:00Z")?;
    browser.expect_text("td", "1709208000")?;
    until("17:00")?;
    browser.expect_text(".facts", " 17:00:00")?;
    browser.expect(
        "(age => age >= 0 && age < 25 * 3600)
            (Date.now() / 1000 - document.querySelector('td.number').innerText)",
    )
}
