//! Huge pages, for as long as there are many series.
//!
//! With many, they save a quarter of the CPU of writes. With few they save nothing, and as the heap
//! fragments they come to hold half as much memory again.

use std::sync::Weak;
use std::time::Duration;

use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

use crate::engine::Engine;

const MANY_SERIES: u64 = 20_000;
const PAUSE: Duration = Duration::from_secs(1);

/// Only speed and memory depend on it, so it gives up on any error.
pub fn follow(engine: Weak<Engine>) {
    if transparent_huge_pages_are_disabled() != Ok(false) {
        return;
    }
    let work = move || {
        while let Some(series) = engine.upgrade().map(|engine| engine.store().active_series()) {
            // An empty store may be about to get millions.
            disable_transparent_huge_pages((1..MANY_SERIES).contains(&series)).ok();
            std::thread::sleep(PAUSE);
        }
    };
    std::thread::Builder::new().name("huge-pages".into()).spawn(work).ok();
}
