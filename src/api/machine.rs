//! What the operating system says about this process.

use rustix::process::{Resource, getrlimit};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The bytes that this process may use: the machine's memory, or its cgroup's limit if lower.
pub fn usable_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let limits = this_process(Process::cgroup_limits).flatten().or_else(|| system.cgroup_limits());
    let total = system.total_memory();
    Some(limits.map_or(total, |limits| limits.total_memory.min(total))).filter(|&bytes| bytes > 0)
}

pub fn this_process<T>(read: impl FnOnce(&Process) -> T) -> Option<T> {
    let (mut system, id) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
    system.process(id).map(read)
}

/// At most half of the files that the process may open, so that the store never runs out of them.
pub fn connections_within_file_limit(wanted: usize) -> usize {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    wanted.min((files / 2).try_into().unwrap_or(usize::MAX)).max(1)
}
