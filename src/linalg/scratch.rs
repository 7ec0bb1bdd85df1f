//! The buffer that faer allocates, once per thread, at its first large product.
//!
//! On x86-64 it is twice the machine's third-level cache, which can be far more than the reserve.

use std::cell::Cell;
use std::fs::read_to_string;
use std::num::NonZero;

use faer::{Accum, Mat, Par};

use crate::error::Result;
use crate::memory::{self, ForkSafeLock, MIB};

/// faer multiplies smaller matrices without the buffer.
const SIDE: usize = 17;
/// For a cache whose size cannot be read.
const GUESSED_CACHE: usize = 64 * MIB;
/// For what other threads allocate meanwhile, and for faer's floor on the cache's size.
const MARGIN: usize = 16 * MIB;

/// Makes faer allocate this thread's buffer now, or fails if there is no room for it.
pub fn prepare() -> Result<()> {
    thread_local!(static READY: Cell<bool> = const { Cell::new(false) });
    /// Two threads must not count on the same room.
    static TURN: ForkSafeLock = ForkSafeLock::new();
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) || READY.get() {
        return Ok(());
    }
    let bytes = 2 * third_level_cache().unwrap_or(GUESSED_CACHE) + MARGIN;
    let (a, mut product) = (Mat::<f64>::zeros(SIDE, SIDE), Mat::zeros(SIDE, SIDE));
    TURN.hold(|_| {
        memory::require(bytes)?;
        faer::linalg::matmul::matmul(&mut product, Accum::Add, &a, &a, 1.0, Par::Seq);
        READY.set(true);
        Ok(())
    })
}

/// In bytes, over all processors.
fn third_level_cache() -> Option<usize> {
    let read = |name| read_to_string(format!("/sys/devices/system/cpu/{name}")).ok();
    let size = read("cpu0/cache/index3/size")?;
    let size = size.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10;
    let sharers = count_listed(&read("cpu0/cache/index3/shared_cpu_list")?)?;
    Some(
        size * count_listed(&read("online")?)?
            .get()
            .div_ceil(sharers.get()),
    )
}

/// The processors in a list such as `0-3,8`.
fn count_listed(list: &str) -> Option<NonZero<usize>> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (last.parse::<usize>().ok()? + 1).checked_sub(first.parse().ok()?)
    };
    NonZero::new(list.trim().split(',').map(count).sum::<Option<_>>()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_ranges_and_single_processors() {
        assert_eq!(super::count_listed("0-3,8,10-11\n").unwrap().get(), 7);
    }
}
