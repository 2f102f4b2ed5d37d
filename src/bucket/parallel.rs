//! Many requests at once.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

/// For one caller. At 30 ms a request, a week of grids comes in a tenth of a second.
const PARALLEL_REQUESTS: usize = 32;

/// Does work that mostly waits for the bucket, for many items at once, until some of it fails.
///
/// The threads are not rayon's: a caller that waited for those would meanwhile run other jobs, with
/// its locks held.
pub fn in_parallel<T: Sync, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (next, failure) = (AtomicUsize::new(0), Mutex::new(None));
    let take_turns = || {
        while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
            if let Err(error) = work(item) {
                next.store(items.len(), Relaxed);
                failure.lock().get_or_insert(error);
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 1..items.len().min(PARALLEL_REQUESTS) {
            // With fewer threads it only takes longer.
            std::thread::Builder::new().spawn_scoped(threads, take_turns).ok();
        }
        take_turns();
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Does `work` for `width` items at a time, which bounds the memory, and gives its results to
/// `take` in the items' order.
pub fn in_order<T: Sync, R: Send + Sync, E: Send>(
    items: impl IntoIterator<Item = T>,
    width: usize,
    work: impl Fn(&T) -> Result<R, E> + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let mut items = items.into_iter().peekable();
    while items.peek().is_some() {
        let some = Vec::from_iter(items.by_ref().take(width).map(|item| (item, OnceLock::new())));
        in_parallel(&some, |(item, result)| work(item).map(|done| _ = result.set(done)))?;
        some.into_iter().filter_map(|(_, result)| result.into_inner()).try_for_each(&mut take)?;
    }
    Ok(())
}
