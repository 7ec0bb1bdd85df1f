//! A quick look at sixteen columns at a time, which shows that most have no gap. The others must
//! be sorted.

use ndarray::ArrayView2;

use super::coarse;
use crate::estimators::sorting::{ColumnSorter, LANES, Line, Tile, line_at};

/// Up to this many rows are all sorted. Of more, so many place a column's centre. Cost.
const SORTED_ROWS: usize = 128;
const PILOT_ROWS: usize = 47;
/// Distances are marked by quarters of an octave, the bits that a shift by this much leaves.
const QUARTER_OCTAVES: u32 = f64::MANTISSA_DIGITS - 3;
/// The 64 marks reach this many times as far as the first.
const REACH: f64 = 65_535.0;
/// Among the first marks a centre that is a little off can narrow a gap by one.
const NEAR_MARKS: u64 = (1 << 14) - 1;
/// No cell has a gap beneath it that is wider than its distance over this share of the shortest
/// stretch that holds many of the cells.
pub const LEAST_REACH: f64 = 1.0 / 3.0;

pub struct Glance {
    /// About the median.
    pub centre: f64,
    pub low: f64,
    pub high: f64,
    pub may_have_gap: bool,
}

pub struct Screen {
    sorter: ColumnSorter,
    pilot: usize,
}

impl Screen {
    pub fn new(rows: usize) -> Self {
        let pilot = if rows <= SORTED_ROWS {
            rows
        } else {
            PILOT_ROWS
        };
        Self {
            sorter: ColumnSorter::new(pilot),
            pilot,
        }
    }

    /// Gaps are not sought beneath cells that are under `least_height` times as far out.
    pub fn glance(&self, cells: ArrayView2<f64>, least_height: f64) -> Vec<Glance> {
        crate::rows::InstructionSet::chosen().with_simd(Look(self, cells, least_height))
    }
}

struct Look<'a>(&'a Screen, ArrayView2<'a, f64>, f64);

impl pulp::WithSimd for Look<'_> {
    type Output = Vec<Glance>;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, simd: S) -> Vec<Glance> {
        let (Self(screen, cells, least_height), (n, width)) = (&self, self.1.dim());
        if screen.pilot == n {
            return coarse::glance(*cells, &screen.sorter, *least_height);
        }
        let (cells, pilot) = (cells.as_slice().expect("row-major"), screen.pilot);
        let (mut found, mut storage) = (Vec::with_capacity(width), Tile::new(pilot));
        let tile = storage.lines();
        for first in (0..width).step_by(LANES) {
            for (i, line) in tile.iter_mut().enumerate() {
                // Missing cells go to either end in turn, and so leave the median where it is.
                let end = if i % 2 == 0 { f64::MAX } else { f64::MIN };
                *line = line_at(cells, (2 * i + 1) * n / (2 * pilot) * width + first);
                line.iter_mut()
                    .for_each(|x| *x = if x.is_finite() { *x } else { end });
            }
            screen.sorter.sort(simd, tile);
            let lines = (0..n).map(|i| line_at(cells, i * width + first));
            let lanes = by_marks(tile, lines, *least_height);
            found.extend(lanes.into_iter().take(width - first));
        }
        found
    }
}

/// From a sorted `pilot`, and the quarter octaves of distance that any cell falls in.
#[inline(always)]
fn by_marks(
    pilot: &[Line],
    lines: impl Iterator<Item = Line>,
    least_height: f64,
) -> [Glance; LANES] {
    let centre = pilot[(pilot.len() - 1) / 2];
    // A sample may hold more wild cells than the column does.
    let floor = shortest(pilot, pilot.len().div_ceil(4));
    let (mut low, mut high) = ([f64::INFINITY; LANES], [f64::NEG_INFINITY; LANES]);
    let (mut below, mut above) = ([0u64; LANES], [0u64; LANES]);
    let start = floor.map(|floor| floor * LEAST_REACH);
    for line in lines {
        for lane in 0..LANES {
            let (x, start) = (line[lane], start[lane]);
            low[lane] = if x < low[lane] { x } else { low[lane] };
            high[lane] = if x > high[lane] { x } else { high[lane] };
            let offset = x - centre[lane];
            let place = offset.abs().to_bits().wrapping_sub(start.to_bits());
            let mark = 1 << (place >> QUARTER_OCTAVES & 63);
            above[lane] |= if offset >= start { mark } else { 0 };
            below[lane] |= if -offset >= start { mark } else { 0 };
        }
    }
    std::array::from_fn(|lane| {
        let (centre, low, high) = (centre[lane], low[lane], high[lane]);
        let height = (high - centre).max(centre - low) / start[lane];
        let is_known = height < REACH && floor[lane] < f64::MAX / 2.0;
        let has_holes = has_hole(below[lane]) || has_hole(above[lane]);
        Glance {
            centre,
            low,
            high,
            may_have_gap: low < high && (!is_known || (has_holes && height >= least_height)),
        }
    })
}

/// A gap leaves three marks in a row empty. The first four lie within the body, so they count as set.
#[inline(always)]
fn has_hole(marks: u64) -> bool {
    let empty = !(marks | 0b1111);
    let runs = empty & empty >> 1 & (empty >> 2 | NEAR_MARKS);
    runs.trailing_zeros() + marks.leading_zeros() < 63
}

/// Per sorted column, the least difference across so many ranks.
#[inline(always)]
fn shortest(sorted: &[Line], ranks: usize) -> Line {
    let mut least = [f64::INFINITY; LANES];
    for (low, high) in sorted.iter().zip(&sorted[ranks.min(sorted.len() - 1)..]) {
        for lane in 0..LANES {
            let width = high[lane] - low[lane];
            least[lane] = if width < least[lane] {
                width
            } else {
                least[lane]
            };
        }
    }
    least
}
