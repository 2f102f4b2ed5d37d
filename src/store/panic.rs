//! What a panic means outside one request's own work.

/// Ends the process if `work` panics. A commit, a flush or other shared work that stops halfway
/// leaves state that nobody can trust, while a restart recovers all that was acknowledged.
pub fn abort_on_panic<T>(work: impl FnOnce() -> T) -> T {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        tracing::error!("stopping after a panic; the next start recovers all acknowledged writes");
        std::process::abort()
    })
}
