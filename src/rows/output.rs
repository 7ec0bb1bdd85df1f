//! Large results.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;

use ndarray::Array2;

use super::kernels::Real;
use crate::error::{Error, Result};

/// Zeros, or an error where the system refuses the memory.
pub fn zeros<P: Real>((rows, columns): (usize, usize)) -> Result<Array2<P>> {
    let refusal = || Error::Memory(format!("cannot allocate a {rows} x {columns} matrix"));
    let count = rows.checked_mul(columns).ok_or_else(refusal)?;
    let layout = Layout::array::<P>(count).map_err(|_| refusal())?;
    if count == 0 {
        return Ok(Array2::zeros((rows, columns)));
    }
    // SAFETY: the size is not zero. Unlike filling a vector, this touches no page yet.
    // Asking the system itself leaves the reserve to allocations that cannot fail.
    let start = NonNull::new(unsafe { System.alloc_zeroed(layout) }).ok_or_else(refusal)?;
    // SAFETY: the global allocator wraps `System`, which gave `count` cells of valid zeros.
    let mut cells = unsafe { Vec::from_raw_parts(start.cast().as_ptr(), count, count) };
    prefer_huge_pages(&mut cells);
    Array2::from_shape_vec((rows, columns), cells).map_err(|_| refusal())
}

/// Touching a large result for the first time, 4 KiB by 4 KiB, can cost more than computing it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<P>(cells: &mut [P]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = cells.as_mut_ptr().cast::<u8>();
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let length = size_of_val(cells).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range lies within `cells`, and this advice changes no contents.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<P>(_: &mut [P]) {}
