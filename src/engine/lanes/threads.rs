//! The threads that jobs run on, and their priorities.

use std::io;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rustix::process::{Pid, getpriority_process, setpriority_process};

use crate::engine::ApiError;

/// Queries are walked recursively, to the depth that the operator limit allows.
pub const STACK_BYTES: usize = 16 << 20;

/// A third of a usual thread's weight: enough for writes to come first, while other programs on
/// the machine cannot starve queries.
const NICENESS: i32 = 5;
/// A fifth of that again, so that all the places of the heavy lane weigh about as much as one.
const FURTHER_NICENESS: i32 = 7;

/// Stands in for rayon's global pool while heavy queries fill that.
static EXPRESS: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| pool("express").num_threads(2 * cores()).build().ok());

pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

fn pool(name: &'static str) -> ThreadPoolBuilder {
    ThreadPoolBuilder::new().thread_name(move |_| name.into()).stack_size(STACK_BYTES)
}

/// Makes rayon's global pool give way to writes. A server calls this before anything uses that.
pub fn start_thread_pools() {
    LazyLock::force(&EXPRESS);
    let global = pool("compute").start_handler(|_| lower_priority(this_thread(), NICENESS));
    if let Err(error) = global.build_global() {
        tracing::debug!(%error, "rayon's global pool keeps the priority that it has");
    }
}

/// Runs `job` so that its parallel parts do not queue behind those of heavy queries.
pub(super) fn run_express<T: Send>(job: impl FnOnce() -> T + Send) -> T {
    match &*EXPRESS {
        Some(pool) => pool.install(job),
        None => job(),
    }
}

pub(super) fn spawn_express(job: impl FnOnce() + Send + 'static) {
    match &*EXPRESS {
        Some(pool) => pool.spawn(job),
        None => rayon::spawn(job),
    }
}

/// Starts `job` on a new thread: one cannot raise its priority again, so a shared one will not do.
pub fn spawn_giving_way(name: &str, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let thread = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let spawned = thread.spawn(|| {
        lower_priority(this_thread(), NICENESS);
        job();
    });
    spawned.map(drop)
}

/// A pool for one job alone. In a shared pool its parts would wait for others' to end, whereas
/// the kernel shares the cores between pools at once.
#[derive(Clone, Default)]
pub(super) struct OwnPool(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    threads: Vec<Option<Pid>>,
    further: i32,
}

impl OwnPool {
    pub fn spawn(job: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let own = Self::default();
        let (joined, left) = (own.0.clone(), own.0.clone());
        let pool = pool("tenant")
            .start_handler(move |_| {
                let mut members = joined.lock();
                lower_priority(this_thread(), NICENESS + members.further);
                members.threads.push(this_thread());
            })
            .exit_handler(move |_| left.lock().threads.retain(|own| *own != this_thread()));
        pool.build().map_err(io::Error::other)?.spawn(job);
        Ok(own)
    }

    pub fn give_way_further(&self) {
        let mut members = self.0.lock();
        members.further = FURTHER_NICENESS;
        members.threads.iter().for_each(|&thread| lower_priority(thread, FURTHER_NICENESS));
    }
}

/// Only Linux has a priority for each thread.
fn this_thread() -> Option<Pid> {
    #[cfg(target_os = "linux")]
    return Some(rustix::thread::gettid());
    #[cfg(not(target_os = "linux"))]
    None
}

fn lower_priority(thread: Option<Pid>, by: i32) {
    if thread.is_some()
        && let Err(error) =
            getpriority_process(thread).and_then(|now| setpriority_process(thread, now + by))
    {
        tracing::debug!(%error, "cannot lower a thread's priority");
    }
}

/// Makes a panic the failure of one request.
pub fn contain<T>(job: impl FnOnce() -> Result<T, ApiError>) -> Result<T, ApiError> {
    catch_unwind(AssertUnwindSafe(job))
        .unwrap_or_else(|_| Err(ApiError::internal("a bug in promgrid; the log has the details")))
}
