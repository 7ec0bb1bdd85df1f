//! Which rows are finite, a checksum of those that are, and the range of each column.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ndarray::ArrayView2;

use super::{LEAD, for_each_stripe, pieces, sized};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::cells::{Block, Cells, Read, run_at};
use crate::rows::kernels::{InstructionSet, Kernel, Lookahead, Real, Vectors};
use crate::rows::{Limits, Survey};

/// Cells in a tile. Integer sums are exact in any order, so tiles may follow the layout.
const TILE_CELLS: usize = 1 << 18;
/// The longest run in a tile: long enough to stream, with marks that stay in the cache.
const LONGEST_RUN: usize = 4096;
/// Prefetching takes its turn after this many cells.
const PIECE: usize = 256;
/// Rows of fewer cells are marked this many at a time.
const SHORT_ROW: usize = 32;
/// The range of a column is sought in so many lanes.
const LANES: usize = 8;
/// The ranges of a shorter table would spare no pass.
const LONG_TABLE: usize = 4096;
/// Odd, with well-spread bits: 2^32 over the golden ratio.
const GOLDEN: u32 = 0x9e37_79b9;

pub fn survey(
    exec: &Exec,
    set: InstructionSet,
    cells: &dyn Cells,
    first_row: usize,
) -> Result<Survey> {
    let (n, d) = cells.dim();
    let run = if cells.runs_are_rows() { d } else { n }.clamp(1, LONGEST_RUN);
    let (height, width) = match cells.runs_are_rows() {
        true => ((TILE_CELLS / run).min(LONGEST_RUN), run),
        false => (run, TILE_CELLS / run),
    };
    let bands: Vec<_> = pieces(0..d, width).collect();
    let (mut finite, checksum) = (vec![true; n], AtomicU64::new(0));
    let ranges = (n > LONG_TABLE).then(|| Mutex::new(Limits::empty(d)));
    let counts = (n.div_ceil(height), bands.len());
    sized(exec, n * d, |workers| {
        for_each_stripe(workers, counts, finite.chunks_mut(height), |i, finite| {
            let rows = i * height..i * height + finite.len();
            let task = |j: usize| {
                let tile = Block::new(&rows, &bands[j]);
                exec.advance(tile.cells() as u64);
                match cells.is_single() {
                    true => mark::<f32>(set, cells, cells.runs_are_rows(), &tile, &ranges),
                    false => mark::<f64>(set, cells, cells.runs_are_rows(), &tile, &ranges),
                }
            };
            let mut marks = Marks::new(rows.len());
            workers.fold(bands.len(), task, |_, part| marks.absorb(&part))?;
            let mut sum = 0u64;
            let marks = marks.hashes.iter().zip(&marks.flaws);
            set.vectorised(
                #[inline(always)]
                || {
                    for (i, (finite, (&hash, flaw))) in finite.iter_mut().zip(marks).enumerate() {
                        *finite = flaw >> 31 == 0;
                        let hash = row_hash(first_row + rows.start + i, hash);
                        sum = sum.wrapping_add(if *finite { hash } else { 0 });
                    }
                },
            );
            checksum.fetch_add(sum, Relaxed);
            Ok(())
        })
    })?;
    Ok(Survey {
        finite,
        checksum: checksum.into_inner(),
        ranges: ranges.and_then(|ranges| ranges.into_inner().ok()),
    })
}

/// Per row: a wrapping sum of its cells' hashes, and the union of their flaws.
struct Marks {
    hashes: Vec<u32>,
    flaws: Vec<u32>,
}

impl Marks {
    fn new(rows: usize) -> Self {
        Self {
            hashes: vec![0; rows],
            flaws: vec![0; rows],
        }
    }

    fn absorb(&mut self, other: &Self) {
        for (hash, other) in self.hashes.iter_mut().zip(&other.hashes) {
            *hash = hash.wrapping_add(*other);
        }
        for (flaw, other) in self.flaws.iter_mut().zip(&other.flaws) {
            *flaw |= other;
        }
    }
}

pub trait Marked: Real + PartialOrd {
    /// The bits folded into a word, and a *flaw*: a word whose top bit says "not finite".
    fn words(self) -> (u32, u32);

    #[inline(always)]
    fn marks(self, column: usize) -> (u32, u32) {
        let (word, flaw) = self.words();
        let keyed = word ^ (column as u32).wrapping_mul(GOLDEN);
        let mixed = (keyed ^ keyed >> 16).wrapping_mul(GOLDEN);
        (mixed ^ mixed >> 15, flaw)
    }
}

impl Marked for f32 {
    #[inline(always)]
    fn words(self) -> (u32, u32) {
        // Only an exponent of all ones carries into the top bit.
        (self.to_bits(), (self.to_bits() & 0x7f80_0000) + 0x0080_0000)
    }
}

impl Marked for f64 {
    #[inline(always)]
    fn words(self) -> (u32, u32) {
        let (high, low) = ((self.to_bits() >> 32) as u32, self.to_bits() as u32);
        (
            high.wrapping_add(low.rotate_left(13)),
            (high & 0x7ff0_0000) + 0x0010_0000,
        )
    }
}

/// Two rounds of multiply and fold, so that every bit of both inputs reaches every bit.
#[inline(always)]
pub fn row_hash(position: usize, cells: u32) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |x: u64| (x ^ x >> 32).wrapping_mul(ODD);
    mix(mix(
        (position as u64 + 1).wrapping_mul(ODD) ^ u64::from(cells)
    ))
}

fn mark<W: Marked>(
    set: InstructionSet,
    cells: &dyn Read<W>,
    runs_are_rows: bool,
    tile: &Block,
    ranges: &Option<Mutex<Limits>>,
) -> Marks {
    let (mut marks, mut buffer) = (Marks::new(tile.rows.len()), Vec::new());
    let runs = cells.runs(tile, &mut buffer);
    let width = if ranges.is_some() {
        tile.columns.len()
    } else {
        0
    };
    let [mut low, mut high] =
        [f64::INFINITY, f64::NEG_INFINITY].map(|x| vec![W::from_f64(x); width]);
    set.run(Mark {
        runs,
        runs_are_rows,
        first_column: tile.columns.start,
        marks: &mut marks,
        range: (&mut low, &mut high),
    });
    if let Some(Ok(mut ranges)) = ranges.as_ref().map(Mutex::lock) {
        for (j, (low, high)) in tile.columns.clone().zip(low.into_iter().zip(high)) {
            ranges.low[j] = ranges.low[j].min(low.into());
            ranges.high[j] = ranges.high[j].max(high.into());
        }
    }
    marks
}

struct Mark<'a, W> {
    runs: ArrayView2<'a, W>,
    runs_are_rows: bool,
    first_column: usize,
    marks: &'a mut Marks,
    /// Empty if it is not wanted.
    range: (&'a mut [W], &'a mut [W]),
}

impl<W: Marked> Kernel for Mark<'_, W> {
    #[inline(always)]
    fn run<S: Vectors>(self, _: S) {
        let mut ahead = Lookahead::new(self.runs, self.runs.len());
        ahead.advance(LEAD);
        let is_short =
            self.runs_are_rows && self.runs.ncols() < SHORT_ROW && self.runs.len() > PIECE;
        if let Some(cells) = self.runs.to_slice().filter(|_| is_short) {
            return self.short_rows(cells, ahead);
        }
        let Marks { hashes, flaws } = self.marks;
        let (low, high) = self.range;
        for i in 0..self.runs.nrows() {
            for (piece, run) in run_at(&self.runs, i).chunks(PIECE).enumerate() {
                let start = piece * PIECE;
                ahead.advance(run.len());
                if self.runs_are_rows {
                    let (mut hashed, mut flawed) = (hashes[i], flaws[i]);
                    for (j, x) in run.iter().enumerate() {
                        let (hash, flaw) = x.marks(self.first_column + start + j);
                        (hashed, flawed) = (hashed.wrapping_add(hash), flawed | flaw);
                    }
                    (hashes[i], flaws[i]) = (hashed, flawed);
                    if !low.is_empty() {
                        widen(&mut low[start..], &mut high[start..], run);
                    }
                } else {
                    let marks = hashes[start..].iter_mut().zip(&mut flaws[start..]);
                    for ((hashed, flawed), x) in marks.zip(run) {
                        let (hash, flaw) = x.marks(self.first_column + i);
                        (*hashed, *flawed) = (hashed.wrapping_add(hash), *flawed | flaw);
                    }
                    if !low.is_empty() {
                        let (mut lows, mut highs) = ([low[i]; LANES], [high[i]; LANES]);
                        let (lines, rest) = run.as_chunks::<LANES>();
                        lines
                            .iter()
                            .for_each(|line| widen(&mut lows, &mut highs, line));
                        widen(&mut lows, &mut highs, rest);
                        for x in lows.into_iter().zip(highs) {
                            low[i] = if x.0 < low[i] { x.0 } else { low[i] };
                            high[i] = if x.1 > high[i] { x.1 } else { high[i] };
                        }
                    }
                }
            }
        }
    }
}

impl<W: Marked> Mark<'_, W> {
    /// Many rows at a time, since one would not fill a vector.
    #[inline(always)]
    fn short_rows(self, cells: &[W], mut ahead: Lookahead) {
        let (width, (low, high)) = (self.runs.ncols(), self.range);
        let columns: Vec<_> = (self.first_column as u32..).take(width).collect();
        let columns = columns.repeat(SHORT_ROW);
        let [mut lows, mut highs] = [&low, &high].map(|ends| ends.repeat(SHORT_ROW));
        let mut hashes = vec![0; columns.len() + SHORT_ROW];
        let is_own: [u32; SHORT_ROW] =
            std::array::from_fn(|j| if j < width { u32::MAX } else { 0 });
        for (top, piece) in (0..).step_by(SHORT_ROW).zip(cells.chunks(columns.len())) {
            ahead.advance(piece.len());
            let mut flawed = 0;
            for ((hash, x), &column) in hashes.iter_mut().zip(piece).zip(&columns) {
                let marks = x.marks(column as usize);
                (*hash, flawed) = (marks.0, flawed | marks.1);
            }
            widen(&mut lows, &mut highs, piece);
            let sums = &mut self.marks.hashes[top..][..piece.len() / width];
            for (sum, row) in sums
                .iter_mut()
                .zip(hashes.windows(SHORT_ROW).step_by(width))
            {
                let own = row.iter().zip(&is_own).map(|(hash, is_own)| hash & is_own);
                *sum = own.fold(0, u32::wrapping_add);
            }
            for (i, x) in piece.iter().enumerate().take_while(|_| flawed >> 31 == 1) {
                self.marks.flaws[top + i / width] |= x.words().1;
            }
        }
        for (j, (least, most)) in (0..width).cycle().zip(lows.into_iter().zip(highs)) {
            low[j] = if least < low[j] { least } else { low[j] };
            high[j] = if most > high[j] { most } else { high[j] };
        }
    }
}

#[inline(always)]
fn widen<W: Marked>(low: &mut [W], high: &mut [W], cells: &[W]) {
    for ((low, high), &x) in low.iter_mut().zip(high).zip(cells) {
        *low = if x < *low { x } else { *low };
        *high = if x > *high { x } else { *high };
    }
}
