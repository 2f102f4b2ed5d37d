//! Lets a benchmark move the clock, through a pipe that the environment names.

use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Context;

use crate::model::{Millis, clock};

/// Each line of the pipe says by how many milliseconds the clock is now ahead of the system's.
const VARIABLE: &str = "PROMGRID_TEST_CLOCK";

/// Returns once the first line has come, or at once if there is no such pipe.
pub fn follow_pipe() -> anyhow::Result<()> {
    let Some(path) = std::env::var_os(VARIABLE) else { return Ok(()) };
    let pipe = File::open(&path).with_context(|| format!("{VARIABLE}={}", path.display()))?;
    let mut leads =
        BufReader::new(pipe).lines().map_while(|line| line.ok()?.parse().ok()).map(Millis);
    clock::set_lead(leads.next().with_context(|| format!("{VARIABLE} gives no milliseconds"))?);
    eprintln!("warning: {VARIABLE} is set, so this process does not follow the system's clock");
    let follow = move || leads.for_each(clock::set_lead);
    Ok(std::thread::Builder::new().name("test-clock".into()).spawn(follow).map(drop)?)
}
