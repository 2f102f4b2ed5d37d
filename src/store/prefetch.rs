//! Hints that start loading memory into the cache.

const LINE_BYTES: usize = 64;

#[inline]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint that never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    let _ = address;
}

#[inline]
pub fn prefetch_all(bytes: &[u8]) {
    bytes.iter().step_by(LINE_BYTES).chain(bytes.last()).for_each(|byte| prefetch(byte));
}

/// For a value of two cache lines at most.
#[inline]
pub fn prefetch_whole<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    prefetch(start);
    prefetch(start.wrapping_add(size_of::<T>() - 1));
}
