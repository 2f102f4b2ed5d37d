//! A file in memory, whose read errors are reported and do not end the process.
//!
//! The kernel raises SIGBUS for a mapped page that it cannot read. The handler here puts a page of
//! zeros in its place and marks the mapping. So a reader goes on, at no cost while the disk works,
//! and asks for the mark before it trusts what it has read.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence};
use std::sync::{Once, OnceLock};

use memmap2::Mmap;
use parking_lot::Mutex;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

/// Where a mapping lies. These make a list that only grows, as a handler can take no lock.
#[derive(Default)]
struct Region {
    start: AtomicUsize,
    /// Zero while no mapping has it.
    end: AtomicUsize,
    /// One more than the highest offset that could not be read, or zero.
    failure: AtomicUsize,
    next: OnceLock<&'static Region>,
}

/// The list's first region, and its last with those that are free.
static FIRST: OnceLock<&'static Region> = OnceLock::new();
static SPARE: Mutex<(Option<&'static Region>, Vec<&'static Region>)> =
    Mutex::new((None, Vec::new()));
static FAILURES: AtomicU64 = AtomicU64::new(0);
/// The size of a page, and the handler before ours.
static SETUP: OnceLock<(usize, libc::sigaction)> = OnceLock::new();

/// How many reads of any mapping have failed.
pub fn read_failures() -> u64 {
    FAILURES.load(SeqCst)
}

pub struct Mapping {
    bytes: Mmap,
    region: &'static Region,
}

impl Mapping {
    /// # Safety
    /// Bytes of the file that have been read must not be changed.
    pub unsafe fn new(file: &File) -> std::io::Result<Self> {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(install_handler);
        // SAFETY: the caller's promise.
        let (bytes, region) = (unsafe { Mmap::map(file) }?, free_region());
        let addresses = bytes.as_ptr_range();
        region.failure.store(0, SeqCst);
        region.start.store(addresses.start.addr(), SeqCst);
        region.end.store(addresses.end.addr(), SeqCst);
        Ok(Self { bytes, region })
    }

    /// The highest offset at which a read has got zeros in place of the file's bytes.
    #[inline]
    pub fn failure(&self) -> Option<u64> {
        compiler_fence(SeqCst);
        (self.region.failure.load(Relaxed) as u64).checked_sub(1)
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        self.region.end.store(0, SeqCst);
        SPARE.lock().1.push(self.region);
    }
}

fn free_region() -> &'static Region {
    let (last, free) = &mut *SPARE.lock();
    free.pop().unwrap_or_else(|| {
        let link = last.map_or(&FIRST, |last| &last.next);
        last.insert(link.get_or_init(|| Box::leak(Box::default())))
    })
}

fn install_handler() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler does only what a handler may.
    unsafe {
        let (mut ours, mut before): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &mut before);
        SETUP.get_or_init(|| (rustix::param::page_size(), before));
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, std::ptr::null_mut());
    }
}

extern "C" fn on_bus_error(_: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let Some((page_size, before)) = SETUP.get() else { return };
    // SAFETY: the kernel passes a valid `info`, which has an address for this signal.
    let address = unsafe { (*info).si_addr() };
    let mut regions = std::iter::successors(FIRST.get(), |region| region.next.get());
    let found = regions.find_map(|region| {
        // If the end has changed meanwhile, the start may be that of another mapping.
        let (end, start) = (region.end.load(SeqCst), region.start.load(SeqCst));
        let holds = (start..end).contains(&address.addr()) && region.end.load(SeqCst) == end;
        holds.then(|| (region, address.addr() - start))
    });
    if let Some((region, offset)) = found {
        // The mark comes first, so that no thread can see the zeros without it.
        region.failure.fetch_max(offset + 1, SeqCst);
        FAILURES.fetch_add(1, SeqCst);
        let page = address.map_addr(|address| address - address % page_size);
        let flags = MapFlags::PRIVATE | MapFlags::FIXED;
        // SAFETY: the page is part of a mapping that this thread is reading, and so keeps alive.
        if unsafe { mmap_anonymous(page, *page_size, ProtFlags::READ, flags) }.is_ok() {
            return;
        }
    }
    // SAFETY: this restores what was there. The fault then comes again, and is that handler's.
    unsafe { libc::sigaction(libc::SIGBUS, before, std::ptr::null_mut()) };
}
