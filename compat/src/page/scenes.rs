//! What a person does on the page, and what they must then see.

use std::time::Duration;

use anyhow::{Result, ensure};
use promgrid::cli::demo::fleet::JOBS;

use super::browser::key::{DOWN, ENTER, LEFT, RIGHT, TAB};
use super::{HOSTILE, Stage, WINDOW};
use crate::peers::wait_for;

pub type Scene = fn(&Stage) -> Result<()>;

pub const WITH_DATA: &[(&str, Scene)] = &[
    ("the keyboard alone", keyboard),
    ("the graph", graph),
    ("the accuracy switch", accuracy),
    ("the table", table),
    ("the plan", plan),
    ("mistakes", mistakes),
    ("a profile", profile),
    ("cardinality and grids", cardinality_and_grids),
    ("markup in the data", markup),
    ("themes and a phone", looks),
];

const RATES: &str = "sum by (job) (rate(http_requests_total[5m]))";
const LINES: &str = ".graph path:not(.dots)";

pub fn empty_server(stage: &Stage) -> Result<()> {
    let views = [
        ("query", "No samples yet"),
        ("profile", "Which group looks wrong?"),
        ("cardinality", "No active series"),
        ("grids", "No grids yet"),
    ];
    views.into_iter().try_for_each(|(view, text)| {
        stage.open(&[("view", view)])?;
        stage.browser.expect_text(".empty", text)?;
        stage.picture(&format!("empty-{view}"))
    })
}

pub fn server_gone(stage: &Stage) -> Result<()> {
    stage.browser.click("#query-form button")?;
    stage.browser.expect_text("[role=alert]", "does not answer")?;
    stage.picture("gone")
}

fn keyboard(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[])?;
    browser.expect_text(".examples a", "queue_latency_seconds")?;
    stage.picture("welcome")?;
    // Past the brand, four views and the theme.
    browser.press(&TAB.repeat(7))?;
    browser.press("sum(cpu")?;
    browser.expect_text("[role=option]", "cpu_seconds_total")?;
    browser.press(&DOWN.repeat(2))?;
    stage.picture("completion")?;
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

fn graph(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", RATES)])?;
    browser.expect_count(LINES, JOBS.len())?;
    browser.click(".graph")?;
    let before = browser.evaluate("document.querySelector('.tooltip b').textContent")?;
    browser.press(LEFT)?;
    browser.expect(&format!("document.querySelector('.tooltip b').textContent < {before}"))?;
    stage.picture("graph")?;
    for lines in [1, JOBS.len()] {
        browser.click(".legend button")?;
        browser.expect_count(LINES, lines)?;
    }
    browser.drag(".graph", -100, 100)?;
    browser.expect("/range=\\d+[sm]&end=\\d+/.test(location.hash)")?;
    browser.settle()?;

    // Whoever follows the link sees the same.
    let view = "[document.querySelector('.graph svg').textContent, location.href]";
    browser.expect_count(LINES, JOBS.len())?;
    let zoomed = browser.evaluate(view)?;
    browser.open(zoomed[1].as_str().unwrap_or_default())?;
    browser.expect_count(LINES, JOBS.len())?;
    ensure!(browser.evaluate(view)? == zoomed, "the link shows another graph");
    // Its end is shown in local time, and must come back from there unchanged.
    browser.click("#query-form button")?;
    browser.settle()?;
    ensure!(browser.evaluate("location.href")? == zoomed[1], "running it again moves the end");
    Ok(())
}

fn accuracy(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    let query = "quantile by (zone) (0.99, queue_latency_seconds)";
    stage.open(&[("q", query)])?;
    browser.expect_text(".facts", "Accuracy\nexact")?;
    browser.click("[name=accuracy][value='0.01']")?;
    browser.expect("location.hash.includes('accuracy=0.01')")?;
    browser.settle()?;
    browser.expect(
        "performance.getEntriesByName(new URL('api/v1/query_range', location)).length === 2",
    )?;
    stage.picture("approximate")?;
    // Whether a summary pays depends on the fleet's size, so this asks for one by its kind.
    stage.open(&[("q", query), ("accuracy", "0.01"), ("summaries", "ddsketch")])?;
    browser.expect_text(".facts", "Accuracy\nwithin")?;
    browser.expect_text(".facts", "ddsketch")
}

fn table(stage: &Stage) -> Result<()> {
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
    stage.picture("table")
}

fn plan(stage: &Stage) -> Result<()> {
    let query = format!("sum by (job) (rate(http_requests_total{{code=\"500\"}}[5m])) / {RATES}");
    stage.open(&[
        ("q", &query),
        ("show", "plan"),
        ("accuracy", "0.01"),
        ("summaries", "prefer"),
    ])?;
    stage.browser.expect_text(".tree > li > .stage", "div")?;
    stage.browser.expect_text(".tree li li .stage", "by (job)")?;
    stage.browser.expect_text("td", "chosen")?;
    stage.picture("plan")
}

fn mistakes(stage: &Stage) -> Result<()> {
    let cases: [(_, &[_], _, _); 6] = [
        ("error", &[("q", "sum(rate(up[5m])")], "[role=alert]", "parse error"),
        ("range", &[("q", "up"), ("range", "soon")], "[role=alert]", "is no range"),
        ("end", &[("q", "up"), ("end", "yesterday")], "[role=alert]", "is no time"),
        ("no-data", &[("q", "up{job=\"none\"}")], ".empty", "No data"),
        ("not-finite", &[("q", "vector(1) / 0")], ".empty", "Nothing to draw"),
        ("warning", &[("q", "config_limit")], ".notice.warn", "truncated"),
    ];
    cases.into_iter().try_for_each(|(name, state, selector, text)| {
        stage.open(state)?;
        stage.browser.expect_text(selector, text)?;
        stage.picture(name)
    })
}

fn profile(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("view", "profile"), ("match", "queue_latency_seconds")])?;
    browser.click("[name=by]")?;
    browser.press(&format!("job{ENTER}"))?;
    // The fleet's `reports` is 25 times slower than its quickest job.
    browser.expect_text("tr", "{job=\"reports\"}\tscale drift")?;
    stage.picture("profile")?;
    stage.open(&[("view", "profile"), ("match", "up"), ("label", "zone")])?;
    browser.expect_text(".facts", "Distinct\n3")?;
    browser.expect_text("td", "us-east-1a")
}

fn cardinality_and_grids(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[])?;
    browser.click("nav [data-view=cardinality]")?;
    browser.expect_text("td a", "config_limit")?;
    stage.picture("cardinality")?;
    browser.click("td a")?;
    browser.expect_count(LINES, JOBS.len())?;
    wait_for("a grid", Duration::from_secs(60), || {
        Ok(stage.server.client().data::<Vec<serde_json::Value>>("/api/v1/grids", &[])?.pop())
    })?;
    browser.click("nav [data-view=grids]")?;
    browser.expect_text("td", "accumulator")?;
    stage.picture("grids")
}

fn markup(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    let named = format!("{{{HOSTILE:?}}}");
    let stays_text = |selector| {
        browser.expect_text(selector, "<script>owned=1</script><img src=x")?;
        browser.expect(
            "window.owned === undefined && !document.querySelector('main img, main script')",
        )
    };
    let cases: [(&[_], _); 8] = [
        (&[], ".examples"),
        (&[("q", "hostile")], ".legend"),
        (&[("q", &named), ("show", "table")], "td"),
        (&[("q", &named), ("show", "plan")], ".stage"),
        (&[("q", "up"), ("accuracy", HOSTILE)], "[role=alert]"),
        (&[("q", "up"), ("range", HOSTILE)], "[role=alert]"),
        (&[("view", "cardinality")], "td"),
        (&[("view", "profile"), ("match", "hostile"), ("by", "text"), ("label", "text")], "td"),
    ];
    for (state, selector) in cases {
        stage.open(state)?;
        stays_text(selector)?;
    }
    stage.open(&[("q", "hostile")])?;
    browser.drag(".graph", 500, 500)?;
    stays_text(".tooltip")?;
    stage.picture("markup")?;
    stage.open(&[])?;
    browser.click("textarea")?;
    browser.press("hostile{text=")?;
    stays_text("[role=option]")
}

fn looks(stage: &Stage) -> Result<()> {
    let browser = &stage.browser;
    let is_dark = "getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128";
    stage.open(&[("q", RATES)])?;
    browser.prefer("dark")?;
    browser.expect(is_dark)?;
    browser.prefer("light")?;
    browser.expect(&format!("!({is_dark})"))?;

    browser.resize(390, 760)?;
    browser.expect("document.documentElement.scrollWidth <= 390")?;
    stage.picture("phone")?;
    browser.resize(WINDOW.0, WINDOW.1)?;

    stage.open(&[])?;
    browser.press(&format!("{}d", TAB.repeat(6)))?;
    browser.expect(is_dark)?;
    stage.open(&[])?;
    browser.expect(is_dark)?;
    browser.press(&format!("{}s", TAB.repeat(6)))
}
