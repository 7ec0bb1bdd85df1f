//! Running out of memory without aborting the process.
//!
//! Rust aborts when an ordinary allocation fails, and an allocator may not unwind. So work keeps
//! some address space in reserve, mapped but never touched. When the system refuses an allocation,
//! the allocator gives up the reserve, tries again and counts a shortage. Every `Exec` then fails
//! at its next check, and the work unwinds by `Result` within the room that was freed.
//!
//! Only Linux holds a reserve. It costs no physical memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use crate::error::{Error, Result};

pub const MIB: usize = 1 << 20;
/// Always held: for scratch space that does not grow with the input, and for Python to raise in.
const BASE: usize = 32 * MIB;
/// The reserve changes in steps of this size, so that small work makes no system call for it.
const STEP: usize = 4 * MIB;
/// Between two checks an estimator allocates a few vectors of either side,
const BYTES_PER_ROW: usize = 48;
const BYTES_PER_COLUMN: usize = 192;
/// and copies of a sample.
const SAMPLE_BYTES: usize = 64 * MIB;

static LOCK: ForkSafeLock = ForkSafeLock::new();
/// The mapping, and the sum of the live `Reserve`s. All three change only under `LOCK`.
static START: AtomicUsize = AtomicUsize::new(0);
static LENGTH: AtomicUsize = AtomicUsize::new(0);
static WANTED: AtomicUsize = AtomicUsize::new(0);
static SHORTAGES: AtomicUsize = AtomicUsize::new(0);

/// Room for the ordinary allocations that work may make between two calls of `Exec::check`.
#[must_use = "the room is held only while this lives"]
pub struct Reserve(usize);

impl Reserve {
    pub fn new(bytes: usize) -> Result<Self> {
        let bytes = bytes.min(usize::MAX >> 16);
        let held = locked(|| resize(length_for(WANTED.fetch_add(bytes, Relaxed) + bytes)));
        let reserve = Self(bytes);
        held.then_some(reserve).ok_or_else(|| refusal(BASE + bytes))
    }

    /// For `count` values of `T`.
    pub fn of<T>(count: usize) -> Result<Self> {
        Self::new(count.saturating_mul(size_of::<T>()))
    }

    /// For work on a table of this shape.
    pub fn for_table((n, d): (usize, usize)) -> Result<Self> {
        let sample = n.saturating_mul(d).min(SAMPLE_BYTES / 8) * 8;
        let vectors = n.saturating_mul(BYTES_PER_ROW);
        Self::new(vectors.saturating_add(d.saturating_mul(BYTES_PER_COLUMN).saturating_add(sample)))
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        locked(|| {
            let wanted = WANTED.fetch_sub(self.0, Relaxed) - self.0;
            resize(length_for(wanted).min(LENGTH.load(Relaxed)));
        });
    }
}

/// Fails unless `bytes` are free just now, beside the reserve.
pub fn require(bytes: usize) -> Result<()> {
    let start = pages::remap(0, 0, bytes).ok_or_else(|| refusal(bytes))?;
    pages::remap(start, bytes, 0);
    Ok(())
}

/// How often memory has run out in this process.
pub fn shortages() -> usize {
    SHORTAGES.load(Relaxed)
}

/// Frees the reserve, and makes all running work fail at its next check.
#[cold]
pub fn declare_shortage() {
    locked(|| {
        SHORTAGES.fetch_add(1, Relaxed);
        resize(0);
    });
}

fn refusal(bytes: usize) -> Error {
    let size = bytes.div_ceil(MIB);
    Error::Memory(format!("cannot allocate {size} MiB of working space"))
}

fn length_for(wanted: usize) -> usize {
    (BASE + wanted) / STEP * STEP
}

fn resize(length: usize) -> bool {
    let before = LENGTH.load(Relaxed);
    if length != before {
        let Some(start) = pages::remap(START.load(Relaxed), before, length) else {
            return false;
        };
        START.store(start, Relaxed);
        LENGTH.store(length, Relaxed);
    }
    true
}

/// `body` must not allocate.
fn locked<T>(body: impl FnOnce() -> T) -> T {
    LOCK.hold(|abandoned| {
        if abandoned {
            // The mapping may have been half moved, so it is safer lost than freed.
            LENGTH.store(0, Relaxed);
        }
        body()
    })
}

/// A spin lock that holds its owner's process id, so that a forked child never waits for a thread
/// that it does not have.
pub struct ForkSafeLock(AtomicU32);

impl ForkSafeLock {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Tells `body`, which must not panic, whether the lock was taken from another process.
    pub fn hold<T>(&self, body: impl FnOnce(bool) -> T) -> T {
        let process = std::process::id();
        let owner = loop {
            match self.0.swap(process, Acquire) {
                owner if owner == process => std::thread::yield_now(),
                owner => break owner,
            }
        };
        let outcome = body(owner != 0);
        self.0.store(0, Release);
        outcome
    }
}

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve;

struct WithReserve;

#[inline]
fn twice(attempt: impl Fn() -> *mut u8) -> *mut u8 {
    let cells = attempt();
    if !cells.is_null() {
        return cells;
    }
    declare_shortage();
    attempt()
}

// SAFETY: every call goes to `System` under the caller's own promises. A failed call has no
// effect, so it may be repeated, and nothing between the two attempts allocates or unwinds.
unsafe impl GlobalAlloc for WithReserve {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        twice(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        twice(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, cells: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        twice(|| unsafe { System.realloc(cells, layout, size) })
    }

    unsafe fn dealloc(&self, cells: *mut u8, layout: Layout) {
        unsafe { System.dealloc(cells, layout) }
    }
}

#[cfg(target_os = "linux")]
mod pages {
    use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_READ, PROT_WRITE};

    /// Makes, resizes or frees a mapping, and returns its start. A length of 0 means no mapping.
    pub fn remap(start: usize, before: usize, length: usize) -> Option<usize> {
        let (old, none) = (start as *mut libc::c_void, std::ptr::null_mut());
        // Writable, to count against every kind of limit, but not against the guess at free memory.
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        // SAFETY: callers pass only a mapping that came from here, and nothing points into it.
        let start = unsafe {
            match (before, length) {
                (0, 0) => none,
                (0, _) => libc::mmap(none, length, PROT_READ | PROT_WRITE, flags, -1, 0),
                (_, 0) => {
                    libc::munmap(old, before);
                    none
                }
                _ => libc::mremap(old, before, length, libc::MREMAP_MAYMOVE),
            }
        };
        (start != MAP_FAILED).then_some(start as usize)
    }
}

#[cfg(not(target_os = "linux"))]
mod pages {
    pub fn remap(_start: usize, _before: usize, _length: usize) -> Option<usize> {
        Some(0)
    }
}
