//! What an import tells its user, on standard error.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cli::client::printable;

/// A file in the wrong format has a problem on every line.
const SHOWN_PROBLEMS: u64 = 100;
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Progress {
    started: Instant,
    terminal: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    samples: u64,
    problems: u64,
    shown_at: Duration,
}

impl Progress {
    pub fn new() -> Self {
        Self { started: Instant::now(), terminal: stderr().is_terminal(), state: Mutex::default() }
    }

    /// More samples are stored, and all before `position` has been.
    pub fn stored(&self, samples: u64, position: &str) {
        let mut state = self.state.lock();
        state.samples += samples;
        let pause = Duration::from_millis(if self.terminal { 200 } else { 10_000 });
        if self.started.elapsed() >= state.shown_at + pause {
            state.shown_at = self.started.elapsed();
            let rate = state.samples as f64 / state.shown_at.as_secs_f64();
            let line = format!("{} samples, {rate:.0} a second, at {position}", state.samples);
            self.show(line, if self.terminal { "" } else { "\n" });
        }
    }

    /// Something is left out, and the import goes on.
    pub fn problem(&self, problem: impl Display) {
        let mut state = self.state.lock();
        state.problems += 1;
        if state.problems <= SHOWN_PROBLEMS {
            self.note(problem);
        }
    }

    pub fn note(&self, note: impl Display) {
        self.show(note, "\n");
    }

    /// Returns the number of problems.
    pub fn finish(&self) -> u64 {
        let State { samples, problems, .. } = *self.state.lock();
        self.note(format!("imported {samples} samples in {:.1?}", self.started.elapsed()));
        problems
    }

    fn show(&self, line: impl Display, end: &str) {
        let clear = if self.terminal { CLEAR_LINE } else { "" };
        // The import matters more than its commentary.
        let _ = write!(stderr(), "{clear}{}{end}", printable(&line.to_string()));
    }
}
