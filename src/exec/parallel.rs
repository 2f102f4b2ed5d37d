//! Sharing work between cores.
//!
//! How work is cut depends only on its size, so results do not depend on what else is running.
//! Where the pieces run does: light work never waits for a pool that is busy with heavy work.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rayon::prelude::*;

use super::{Meter, Result, Scope};
use crate::model::CpuMeter;

/// Nanoseconds of work that are worth waking another thread for.
const WORK_PER_PART: usize = 80_000;
/// Up to this many nanoseconds, work is light.
const LIGHT_WORK: usize = 12_000_000;
/// Enough for threads that finish early to even out the rest.
const PARTS_PER_THREAD: usize = 8;

/// A few parts' time.
const LONGEST_SPIN: Duration = Duration::from_micros(300);

/// How many pieces of work are using the pool.
static POOL_USERS: AtomicUsize = AtomicUsize::new(0);

struct PoolUser {
    is_alone: bool,
}

impl PoolUser {
    fn enter() -> Self {
        Self { is_alone: POOL_USERS.fetch_add(1, Relaxed) == 0 }
    }
}

impl Drop for PoolUser {
    fn drop(&mut self) {
        POOL_USERS.fetch_sub(1, Relaxed);
    }
}

impl Scope {
    /// Cuts `count` items of about `cost` nanoseconds each into as many runs as is worthwhile.
    pub fn split(&self, count: usize, cost: usize) -> Vec<Range<usize>> {
        split(count, cost, usize::MAX)
    }

    /// Runs the jobs on all cores, or a single one on this thread. Results keep their order.
    pub fn run_all<Job: Send, T: Send>(
        &self,
        jobs: Vec<Job>,
        run: impl Fn(Job) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if jobs.len() < 2 {
            return jobs.into_iter().map(run).collect();
        }
        let (_user, cpu) = (PoolUser::enter(), CpuMeter::current());
        jobs.into_par_iter()
            .with_max_len(1)
            .map(|job| self.check().and_then(|()| cpu.measure(|| run(job))))
            .collect()
    }

    /// Runs each run of a [`split`](Self::split). Beyond two for each thread, there are no more
    /// than `enough`.
    pub(super) fn run_split<T: Send>(
        &self,
        count: usize,
        cost: usize,
        enough: usize,
        run: impl Fn(Range<usize>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let runs = split(count, cost, enough);
        if runs.len() < 2 || count.saturating_mul(cost) > LIGHT_WORK {
            return self.run_all(runs, run);
        }
        let user = PoolUser::enter();
        // This thread starts at once, and the pool's join in as they wake.
        let helpers =
            if user.is_alone { rayon::current_num_threads().min(runs.len()) - 1 } else { 0 };
        let (waiting, done) = (Mutex::new(runs.into_iter()), Mutex::new(Vec::new()));
        let work = || {
            for next in std::iter::from_fn(|| waiting.lock().next()) {
                let outcome = (next.start, run(next));
                done.lock().push(outcome);
            }
        };
        let (cpu, helping) = (CpuMeter::current(), AtomicUsize::new(helpers));
        let help = || {
            cpu.measure(work);
            helping.fetch_sub(1, Relaxed);
        };
        rayon::in_place_scope(|pool| {
            (0..helpers).for_each(|_| pool.spawn(|_| help()));
            work();
            // Each is within a part of its end, which comes sooner than this thread could be woken.
            let finished = Instant::now();
            while helping.load(Relaxed) > 0 && finished.elapsed() < LONGEST_SPIN {
                std::thread::yield_now();
            }
        });
        let mut done = done.into_inner();
        done.sort_by_key(|(start, _)| *start);
        done.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// What `produce` pushes for each run of [`split`](Self::split), in order, with the memory
    /// that it charged.
    pub fn collect<T: Send>(
        &self,
        count: usize,
        cost: usize,
        produce: impl Fn(Range<usize>, &mut Vec<T>, &mut Meter) -> Result<()> + Sync,
    ) -> Result<(Vec<T>, Meter)> {
        let parts = self.run_split(count, cost, usize::MAX, |run| {
            let (mut items, mut meter) = (Vec::new(), self.meter()?);
            produce(run, &mut items, &mut meter).map(|()| (items, meter))
        })?;
        let mut all =
            (Vec::with_capacity(parts.iter().map(|part| part.0.len()).sum()), self.meter()?);
        for (items, meter) in parts {
            all.0.extend(items);
            all.1.absorb(meter);
        }
        Ok(all)
    }
}

/// Runs `own` on this thread, and `other` on a second one if the work `is_shared` and the pool is idle.
pub(super) fn side_by_side<A: Send, B>(
    is_shared: bool,
    other: impl FnOnce() -> A + Send,
    own: impl FnOnce() -> B,
) -> (A, B) {
    if !is_shared || POOL_USERS.load(Relaxed) > 0 {
        return (other(), own());
    }
    let (mut first, cpu) = (None, CpuMeter::current());
    let second = rayon::in_place_scope(|pool| {
        pool.spawn(|_| first = Some(cpu.measure(other)));
        own()
    });
    (first.expect("the scope has waited for it"), second)
}

fn split(count: usize, cost: usize, enough: usize) -> Vec<Range<usize>> {
    let parts = match count.saturating_mul(cost) / WORK_PER_PART {
        0..=2 => 1,
        worthwhile => {
            let threads = rayon::current_num_threads();
            worthwhile.min(count).min(enough.clamp(2 * threads, PARTS_PER_THREAD * threads))
        }
    };
    (0..parts).map(|part| count * part / parts..count * (part + 1) / parts).collect()
}
