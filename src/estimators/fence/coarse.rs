//! The screen for a short table. Each column is rounded to a grid across its range, so that a whole
//! vector of columns can be sorted at once. Rounding can feign a gap, but never hides one.

use ndarray::ArrayView2;

use super::screen::{Glance, LEAST_REACH};
use crate::estimators::sorting::ColumnSorter;

const LANES: usize = 32;
/// Twice a distance on the grid still fits its type.
const GRID: f64 = 16_000.0;
/// Rounding moves a distance by under a step, and so one against twice another by under this.
const SLACK: i16 = 3;
/// A body of fewer steps is too fine for the grid.
const FINEST: i16 = 16;
/// Adding this leaves a number's integer part in its lowest bits, which vectorises as a cast does not.
const TO_INTEGER: f64 = (3u64 << 51) as f64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Steps([i16; LANES]);

/// `sorter` is for as many lines as `cells` has rows.
#[inline(always)]
pub fn glance(cells: ArrayView2<f64>, sorter: &ColumnSorter, least_height: f64) -> Vec<Glance> {
    let ((n, width), cells) = (cells.dim(), cells.to_slice().expect("row-major"));
    let (mut found, mut tile) = (Vec::with_capacity(width), vec![Steps([0; LANES]); n]);
    for first in (0..width).step_by(LANES) {
        let lanes = LANES.min(width - first);
        let rows = || {
            cells
                .chunks_exact(width)
                .map(|row| &row[first..first + lanes])
        };
        let (mut low, mut high) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
        let mut flaws = [0.0; LANES];
        for row in rows() {
            for (((low, high), flaw), &x) in low.iter_mut().zip(&mut high).zip(&mut flaws).zip(row)
            {
                *low = if x < *low { x } else { *low };
                *high = if x > *high { x } else { *high };
                *flaw += x * 0.0;
            }
        }
        let gains: [f64; LANES] = std::array::from_fn(|lane| GRID / (high[lane] - low[lane]));
        for (steps, row) in tile.iter_mut().zip(rows()) {
            for (((step, low), gain), x) in steps.0.iter_mut().zip(&low).zip(&gains).zip(row) {
                *step = ((x - low) * gain + TO_INTEGER).to_bits() as i16 & (i16::MAX >> 1);
            }
        }
        sorter.sort_by(
            &mut tile,
            #[inline(always)]
            |a, b| {
                for (a, b) in a.0.iter_mut().zip(&mut b.0) {
                    (*a, *b) = ((*a).min(*b), (*a).max(*b));
                }
            },
        );
        let (centre, (inside, has_gap)) = (tile[(n - 1) / 2].0, gaps(&tile));
        found.extend((0..lanes).map(|lane| {
            let (middle, gain) = (f64::from(centre[lane]), gains[lane]);
            let reach = middle.max(GRID - middle) + 1.0;
            let is_high = reach >= least_height * LEAST_REACH * f64::from(inside[lane]);
            let is_known = flaws[lane] == 0.0 && gain.is_normal() && inside[lane] >= FINEST;
            Glance {
                centre: low[lane] + middle / gain,
                low: low[lane],
                high: high[lane],
                may_have_gap: low[lane] < high[lane] && (!is_known || (has_gap[lane] && is_high)),
            }
        }));
    }
    found
}

/// Per column, the least distance of a cell beyond a gap, and whether it may have one.
#[inline(always)]
fn gaps(sorted: &[Steps]) -> ([i16; LANES], [bool; LANES]) {
    let (middle, mut inside) = ((sorted.len() - 1) / 2, [i16::MAX; LANES]);
    // Most cells lie inside a gap, so it is past half of the shortest stretch that holds them.
    for (low, high) in sorted.iter().zip(&sorted[sorted.len() / 2..]) {
        for (lane, inside) in inside.iter_mut().enumerate() {
            *inside = (*inside).min(((high.0[lane] - low.0[lane]) >> 1) - SLACK);
        }
    }
    let mut has_gap = [0i16; LANES];
    for (i, pair) in sorted.windows(2).enumerate() {
        let [inner, outer] = if i < middle {
            [&pair[1], &pair[0]]
        } else {
            [&pair[0], &pair[1]]
        };
        for lane in 0..LANES {
            let [inner, outer] =
                [inner, outer].map(|line| (line.0[lane] - sorted[middle].0[lane]).abs());
            has_gap[lane] |= i16::from((outer + SLACK >= 2 * inner) & (outer >= inside[lane]));
        }
    }
    (inside, has_gap.map(|flag| flag > 0))
}
