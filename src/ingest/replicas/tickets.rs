//! Requests decide one after another, but commit side by side. So a decision can rest on samples
//! whose commit is still running, and may fail. Tickets tell which commits are over.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};

#[derive(Default)]
pub struct Tickets {
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    issued: u64,
    out: BTreeSet<u64>,
    /// The last that had been issued when a commit failed.
    issued_at_failure: u64,
}

impl Tickets {
    /// A new ticket, and the oldest that is still out.
    pub fn issue(&self) -> (u64, u64) {
        let mut state = self.state.lock();
        state.issued += 1;
        let ticket = state.issued;
        state.out.insert(ticket);
        (ticket, state.out.first().copied().unwrap_or(ticket))
    }

    pub fn give_back(&self, ticket: u64, has_failed: bool) {
        let mut state = self.state.lock();
        state.out.remove(&ticket);
        if has_failed {
            state.issued_at_failure = state.issued;
        }
        self.returned.notify_all();
    }

    /// Waits for all earlier tickets, and tells whether no commit has failed since this was issued.
    pub fn earlier_succeed(&self, ticket: u64) -> bool {
        let mut state = self.state.lock();
        self.returned.wait_while(&mut state, |state| state.out.range(..ticket).next().is_some());
        state.issued_at_failure < ticket
    }
}
