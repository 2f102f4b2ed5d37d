//! A profile's peak memory, by an allocator that counts what chosen threads hold.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use promgrid::model::Millis;
use promgrid::profile::Request;

use super::{profile_request, run_profile};
use crate::support::{Fixture, labels};

#[derive(Default)]
struct Account {
    held: AtomicIsize,
    peak: AtomicIsize,
}

thread_local!(static ACCOUNT: Cell<Option<&'static Account>> = const { Cell::new(None) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    if let Some(account) = ACCOUNT.get() {
        account.peak.fetch_max(account.held.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

// SAFETY: every call goes unchanged to the system's allocator, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The most memory that `work` held at once on this thread.
pub fn peak_bytes<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let account: &Account = Box::leak(Box::default());
    ACCOUNT.set(Some(account));
    let result = work();
    ACCOUNT.set(None);
    (result, account.peak.load(Relaxed) as usize)
}

/// In MiB, from the selection to the last byte of JSON.
fn peak_of_profile(groups: usize, values: i64) -> f64 {
    let fixture = Fixture::new();
    let series = Vec::from_iter((0..groups).map(|group| labels(&format!("m{{g=\"{group}\"}}"))));
    for batch in series.chunks(200_000 / values as usize) {
        let samples = |(index, series)| {
            (0..values).map(move |v| (series, Millis::seconds(v), (index + v * 7) as f64))
        };
        fixture.write_all((0..).zip(batch).flat_map(samples));
    }
    let request = Request { max_groups: groups, ..profile_request("m", &["g"]) };
    let account: &Account = Box::leak(Box::default());
    let threads = rayon::ThreadPoolBuilder::new().num_threads(2);
    let threads = threads.start_handler(move |_| ACCOUNT.set(Some(account))).build().unwrap();
    threads.install(|| {
        serde_json::to_writer(std::io::sink(), &run_profile(&fixture, &request)).unwrap()
    });
    let peak = account.peak.load(Relaxed);
    assert!(peak as usize > groups * 100, "the allocator saw only {peak} bytes");
    let peak = peak as f64 / f64::from(1 << 20);
    println!("{groups} groups of {values}: {peak:.1} MiB");
    peak
}

#[test]
fn a_hundred_thousand_one_value_groups_take_under_30_mib() {
    assert!(peak_of_profile(100_000, 1) < 30.0);
}

#[test]
fn ten_thousand_groups_of_600_values_take_under_80_mib() {
    assert!(peak_of_profile(10_000, 600) < 80.0);
}
