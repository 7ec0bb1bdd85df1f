//! The cells that lie outside their column's limits.

use ndarray::ArrayView2;

use super::{pieces, sized};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::cells::{Block, Cells, Read, run_at};
use crate::rows::kernels::{InstructionSet, Real};
use crate::rows::{Limits, Sieve, Strays};

/// Cells in a tile, and its most rows.
const TILE_CELLS: usize = 1 << 17;
const TILE_ROWS: usize = 8192;
/// Cells that are compared at once. Only a piece that holds a stray is read cell by cell.
const PIECE: usize = 64;

pub fn strays(exec: &Exec, set: InstructionSet, cells: &dyn Cells, sieve: Sieve) -> Result<Strays> {
    match cells.is_single() {
        true => sift::<f32>(exec, set, cells, cells, sieve),
        false => sift::<f64>(exec, set, cells, cells, sieve),
    }
}

fn sift<W: Real + PartialOrd>(
    exec: &Exec,
    set: InstructionSet,
    cells: &dyn Cells,
    reader: &dyn Read<W>,
    sieve: Sieve,
) -> Result<Strays> {
    let ((n, d), by_rows) = (cells.dim(), cells.runs_are_rows());
    let height = (TILE_CELLS / if by_rows { d } else { 1 }).clamp(1, TILE_ROWS);
    let stripe = |i: usize| {
        let (rows, mut buffer) = (i * height..n.min((i + 1) * height), Vec::new());
        let mut found = sieve.over(rows.clone());
        for columns in pieces(0..d, TILE_CELLS / rows.len()) {
            let tile = Block::new(&rows, &columns);
            let runs = reader.runs(&tile, &mut buffer);
            let mut note = |run: usize, place: usize, x: W| {
                let (i, j) = if by_rows { (run, place) } else { (place, run) };
                found.note(rows.start + i, columns.start + j, x.into());
            };
            set.vectorised(
                #[inline(always)]
                || scan(runs, by_rows, sieve.watch, &tile, &mut note),
            );
            exec.advance(tile.cells() as u64);
        }
        found.finish()
    };
    let mut all = Strays::default();
    sized(exec, n * d, |exec| {
        exec.fold(n.div_ceil(height), stripe, |_, part| all.absorb(part))
    })?;
    Ok(all)
}

/// Calls `note(run, place, cell)` on the cells of every piece that has one outside `watch`.
#[inline(always)]
fn scan<W: Real + PartialOrd>(
    runs: ArrayView2<W>,
    by_rows: bool,
    watch: &Limits,
    tile: &Block,
    note: &mut impl FnMut(usize, usize, W),
) {
    let [low, high] = [&watch.low, &watch.high].map(|limits| -> Vec<_> {
        let limits = limits[tile.columns.clone()].iter();
        limits.map(|&x| W::from_f64(x)).collect()
    });
    for i in 0..runs.nrows() {
        for (start, piece) in (0..).step_by(PIECE).zip(run_at(&runs, i).chunks(PIECE)) {
            let mut outside = false;
            if by_rows {
                for ((x, low), high) in piece.iter().zip(&low[start..]).zip(&high[start..]) {
                    outside |= (x < low) | (x > high);
                }
            } else {
                let (low, high) = (&low[i], &high[i]);
                piece.iter().for_each(|x| outside |= (x < low) | (x > high));
            }
            if outside {
                (start..).zip(piece).for_each(|(k, &x)| note(i, k, x));
            }
        }
    }
}
