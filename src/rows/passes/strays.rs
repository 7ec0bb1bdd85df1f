//! The cells that lie outside their column's limits.

use std::ops::Range;

use ndarray::ArrayView2;

use super::{LEAD, Marked, pieces, sized};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::cells::{Block, Cells, Read, run_at};
use crate::rows::kernels::{InstructionSet, Lookahead, Real};
use crate::rows::strays::Sifting;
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

fn sift<W: Marked>(
    exec: &Exec,
    set: InstructionSet,
    cells: &dyn Cells,
    reader: &dyn Read<W>,
    sieve: Sieve,
) -> Result<Strays> {
    let ((n, d), by_rows) = (cells.dim(), cells.runs_are_rows());
    let watch = sieve.watch;
    let is_watched = |&j: &usize| watch.low[j] > f64::NEG_INFINITY || watch.high[j] < f64::INFINITY;
    let (Some(first), Some(last)) = ((0..d).find(is_watched), (0..d).rfind(is_watched)) else {
        return Ok(Strays::default());
    };
    // Short rows are quicker to read whole, one after another.
    let watched = if by_rows && d < PIECE {
        0..d
    } else {
        first..last + 1
    };
    let height = (TILE_CELLS / if by_rows { watched.len() } else { 1 }).clamp(1, TILE_ROWS);
    let stripe = |i: usize| {
        let (rows, mut buffer) = (i * height..n.min((i + 1) * height), Vec::new());
        let mut found = sieve.over(rows.clone());
        for columns in pieces(watched.clone(), TILE_CELLS / rows.len()) {
            let tile = Block::new(&rows, &columns);
            let runs = reader.runs(&tile, &mut buffer);
            set.vectorised(
                #[inline(always)]
                || match (by_rows, runs.as_slice()) {
                    (true, Some(cells)) if columns.len() < PIECE => {
                        scan_short_rows(cells, watch, &tile, &mut found)
                    }
                    (true, _) => scan_rows(runs, watch, &tile, &mut found),
                    (false, _) => scan_columns(runs, watch, &tile, &mut found),
                },
            );
            exec.advance(tile.cells() as u64);
        }
        found.finish()
    };
    let mut all = Strays::default();
    sized(exec, n * watched.len(), |exec| {
        exec.fold(n.div_ceil(height), stripe, |_, part| all.absorb(part))
    })?;
    Ok(all)
}

#[inline(always)]
fn scan_rows<W: Marked>(runs: ArrayView2<W>, watch: &Limits, tile: &Block, found: &mut Sifting) {
    let [low, high] = repeated(watch, tile.columns.clone(), 1);
    let mut ahead = Lookahead::new(runs, runs.len());
    ahead.advance(LEAD);
    for (i, row) in tile.rows.clone().enumerate() {
        for (start, piece) in (0..).step_by(PIECE).zip(run_at(&runs, i).chunks(PIECE)) {
            ahead.advance(piece.len());
            if !found.skips(row) && has_stray(piece, &low[start..], &high[start..]) {
                let cells = (tile.columns.start + start..).zip(piece);
                cells.for_each(|(column, &x)| found.note(row, column, x.into()));
            }
        }
    }
}

/// A piece holds several rows.
#[inline(always)]
fn scan_short_rows<W: Marked>(cells: &[W], watch: &Limits, tile: &Block, found: &mut Sifting) {
    let (width, height) = (tile.columns.len(), PIECE.div_ceil(tile.columns.len()));
    let [low, high] = repeated(watch, tile.columns.clone(), height);
    for (top, piece) in tile
        .rows
        .clone()
        .step_by(height)
        .zip(cells.chunks(height * width))
    {
        if has_stray(piece, &low, &high) {
            for (row, cells) in (top..).zip(piece.chunks(width)) {
                let cells = tile.columns.clone().zip(cells);
                cells.for_each(|(column, &x)| found.note(row, column, x.into()));
            }
        }
    }
}

#[inline(always)]
fn scan_columns<W: Marked>(runs: ArrayView2<W>, watch: &Limits, tile: &Block, found: &mut Sifting) {
    for (j, column) in tile.columns.clone().enumerate() {
        let [low, high] = repeated(watch, column..column + 1, PIECE);
        for (top, piece) in tile
            .rows
            .clone()
            .step_by(PIECE)
            .zip(run_at(&runs, j).chunks(PIECE))
        {
            if has_stray(piece, &low, &high) {
                (top..)
                    .zip(piece)
                    .for_each(|(row, &x)| found.note(row, column, x.into()));
            }
        }
    }
}

/// The low and the high limits of some columns, so many times over.
fn repeated<W: Real>(limits: &Limits, columns: Range<usize>, times: usize) -> [Vec<W>; 2] {
    [&limits.low, &limits.high].map(|limits| {
        let once: Vec<_> = limits[columns.clone()]
            .iter()
            .map(|&x| W::from_f64(x))
            .collect();
        once.repeat(times)
    })
}

#[inline(always)]
fn has_stray<W: Marked>(cells: &[W], low: &[W], high: &[W]) -> bool {
    let mut outside = false;
    for ((x, low), high) in cells.iter().zip(low).zip(high) {
        outside |= (x < low) | (x > high);
    }
    outside
}
