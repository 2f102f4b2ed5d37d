#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Writes run on dozens of threads. With an arena for each core they share their memory, which can
/// then lie in huge pages: a heap for each thread took twice the memory, or a third more CPU.
/// With no background thread, a large buffer goes back to the system as soon as it is freed.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 47] = b"narenas_ratio:1,thp:always,dirty_decay_ms:1000\0";

fn main() -> std::process::ExitCode {
    promgrid::cli::main()
}
