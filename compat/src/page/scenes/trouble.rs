//! A server that is empty, hangs or is gone.

use anyhow::Result;
use rustix::process::Signal;

use super::{LINES, RUN, Stage};

pub fn empty_server(stage: &mut Stage) -> Result<()> {
    let next_step = format!("remote_write:\n  - url: {}/api/v1/write", stage.url());
    for view in ["query", "profile", "cardinality", "usage", "activity", "rules", "grids"] {
        stage.open(&[("view", view)])?;
        stage.browser.expect_text(".empty", &next_step)?;
    }
    stage.look("empty")
}

pub fn hung_server(stage: &mut Stage) -> Result<()> {
    let browser = &stage.browser;
    stage.open(&[("q", "sum(up)")])?;
    stage.server.signal(Signal::STOP)?;
    let while_it_hangs = || {
        browser.click(RUN)?;
        browser.expect_text(".waiting", "Waiting for promgrid: ")?;
        browser.expect_count(LINES, 0)?;
        stage.look("waiting")?;
        browser.click(".waiting button")?;
        browser.expect_text(".notice", "Cancelled")
    };
    let outcome = while_it_hangs();
    stage.server.signal(Signal::CONT)?;
    outcome?;
    browser.click(RUN)?;
    browser.expect_count(LINES, 1)
}

pub fn server_gone(stage: &mut Stage) -> Result<()> {
    stage.open(&[("q", "sum(up)")])?;
    stage.server.kill();
    stage.browser.click(RUN)?;
    let plain = match stage.is_proxied {
        true => "ErrorThe proxy cannot reach promgrid. Is it still running? (HTTP 502)",
        false => "Errorpromgrid does not answer. Is it still running?",
    };
    stage
        .browser
        .expect(&format!("document.querySelector('#result').textContent === {plain:?}"))?;
    stage.server.restart().map(drop)
}
