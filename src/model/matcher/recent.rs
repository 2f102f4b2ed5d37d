//! The regexes that were compiled lately. A dashboard's panels repeat a few, and compiling one
//! takes longer than answering a small panel.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::{BadRegex, MatchOp, Matcher};

/// Each keeps the states that its automaton has visited, so only a few are held.
const CAPACITY: usize = 32;
const HEAVIEST: usize = 2000;

/// The newest first.
static RECENT: Mutex<VecDeque<Matcher>> = Mutex::new(VecDeque::new());

pub(super) fn recall_or(
    (name, op, value): (&str, MatchOp, &str),
    compile: impl FnOnce() -> Result<Matcher, BadRegex>,
) -> Result<Matcher, BadRegex> {
    let is_it = |own: &&Matcher| (own.value(), own.name(), own.op()) == (value, name, op);
    if let Some(known) = RECENT.lock().iter().find(is_it) {
        return Ok(known.clone());
    }
    let matcher = compile()?;
    // Lists of literals weigh nothing, and are quick to read again.
    if (1..=HEAVIEST).contains(&matcher.weight()) {
        let mut recent = RECENT.lock();
        recent.truncate(CAPACITY - 1);
        recent.push_front(matcher.clone());
    }
    Ok(matcher)
}
