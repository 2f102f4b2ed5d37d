#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Writes run on dozens of threads. With an arena for each core they share their memory, which can
/// then lie in huge pages: a heap for each thread took twice the memory, or a third more CPU.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 70] =
    b"narenas_ratio:1,thp:always,background_thread:true,dirty_decay_ms:1000\0";

fn main() -> std::process::ExitCode {
    promgrid::cli::main()
}
