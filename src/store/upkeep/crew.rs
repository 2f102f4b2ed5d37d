//! Runs jobs on all cores, and gives their results back in order.
//!
//! Each job has a thread of its own, which has its starter's priority. In a shared pool, a flush
//! would wait behind heavy queries or a merge, and writes would wait for the flush.

use std::collections::VecDeque;
use std::io;
use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread::{self, Scope, ScopedJoinHandle};

/// The thread that takes the results cannot keep up with more.
const WIDEST: usize = 16;

pub struct Crew<'scope, 'env, T> {
    scope: &'scope Scope<'scope, 'env>,
    name: &'static str,
    width: usize,
    running: VecDeque<ScopedJoinHandle<'scope, T>>,
}

impl<'scope, 'env, T: Send + 'scope> Crew<'scope, 'env, T> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, name: &'static str) -> Self {
        let width = thread::available_parallelism().map_or(1, NonZero::get).min(WIDEST);
        Self { scope, name, width, running: VecDeque::new() }
    }

    /// If every core has a job already, first waits for the oldest, and gives its result.
    pub fn start(&mut self, job: impl FnOnce() -> T + Send + 'scope) -> io::Result<Option<T>> {
        let is_full = self.running.len() == self.width;
        let oldest = self.running.pop_front_if(|_| is_full).map(join);
        let builder = thread::Builder::new().name(self.name.into());
        self.running.push_back(builder.spawn_scoped(self.scope, job)?);
        Ok(oldest)
    }

    /// The results that are still due.
    pub fn finish(self) -> impl Iterator<Item = T> {
        self.running.into_iter().map(join)
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
