//! The passes over an array.
//!
//! A pass cuts the table into *tiles*, one per task, and a tile into *panels* that fit in the
//! cache. The cuts depend on the shape alone, and tiles are summed in order and in f64, so
//! results do not depend on the number of threads.

mod accumulate;
mod column;
mod gather;
mod powers;
mod project;
mod projector;
mod scatter_times;
mod squares;
mod strays;
mod survey;

use std::ops::Range;

use ndarray::Array2;

use super::Frame;
use super::cells::{Block, Cells};
use super::kernels::{InstructionSet, Lookahead, Panel, Real};
use super::pack::Packer;
use crate::error::Result;
use crate::exec::Exec;

pub use gather::gather;
pub use strays::strays;
pub use survey::{Marked, row_hash, survey};

/// A panel and its successor leave room in a second-level cache of 512 KiB.
const PANEL_BYTES: usize = 128 << 10;
/// Fewer rows would not pay for loading and storing the sums; more would leave the first level.
const PANEL_ROWS: Range<usize> = 32..128;
/// Rows up to this long are taken whole.
const WHOLE_ROW: usize = 2048;
/// Longer ones are cut into bands of this many columns.
const BAND: usize = 1024;
/// Rows in a tile: enough to pay for setting it up, and few enough to sum in single precision.
const STRIPE_ROWS: Range<usize> = 512..4096;
/// A pass that only reads prefetches this many cells ahead.
const LEAD: usize = 2048;
/// Tiles wanted, so that threads finish together.
const TILES: usize = 16;
/// Work, in `Lookahead`'s units, that takes a few times as long as waking a helper. On less, a
/// helper gains next to nothing, and one that is slow to wake costs much. Unit tests share all work,
/// or their small tables would never meet a second thread.
const WORTH_THREADS: usize = if cfg!(test) { 1 } else { 1_000_000 };

/// What every pass in a frame needs.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub exec: &'a Exec,
    pub set: InstructionSet,
    pub cells: &'a dyn Cells,
    pub frame: &'a Frame,
}

impl<'a> Pass<'a> {
    fn packer<P: Real>(&self, columns: &Range<usize>) -> Packer<'a, P> {
        Packer::new(self.set, self.cells, Some(self.frame), columns)
    }

    /// Calls `visit(rows, z, lookahead)` on each panel of `tile`. It should spend `work` on each
    /// line of `z`. Rows that are not `wanted` are zero, and panels without any are not read.
    fn for_each_panel<P: Real>(
        &self,
        tile: &Block,
        work: usize,
        wanted: Option<&[bool]>,
        mut visit: impl FnMut(Range<usize>, &Panel<P>, &mut Lookahead),
    ) {
        let lines = tile.columns.len().div_ceil(P::PER_LINE);
        let height = panel_rows::<P>(tile.columns.len(), work);
        let local = |rows: &Range<usize>| rows.start - tile.rows.start..rows.end - tile.rows.start;
        let needed = |rows: &Range<usize>| wanted.is_none_or(|w| w[local(rows)].contains(&true));
        let mut panels = pieces(tile.rows.clone(), height).filter(needed).peekable();
        let mut packer = self.packer(&tile.columns);
        let mut z = Panel::zeros(height.min(tile.rows.len()), tile.columns.len());
        while let Some(rows) = panels.next() {
            let work = rows.len() * lines * (Lookahead::PACKING + work);
            let next = panels.peek().map(|next| Block::new(next, &tile.columns));
            let mut ahead = self.lookahead(next, work);
            packer.pack(&rows, &mut z, &mut ahead);
            if let Some(wanted) = wanted {
                clear_unwanted(&mut z, &wanted[local(&rows)]);
            }
            visit(local(&rows), &z, &mut ahead);
        }
    }

    fn lookahead(&self, next: Option<Block>, work: usize) -> Lookahead {
        next.map_or_else(Lookahead::default, |next| self.cells.lookahead(&next, work))
    }

    /// Runs `body` without helpers unless `work` per line of the table is worth waking them.
    fn sized<P: Real, T>(&self, work: usize, body: impl FnOnce(&Exec) -> Result<T>) -> Result<T> {
        let (n, d) = self.cells.dim();
        let lines = n * d.div_ceil(P::PER_LINE);
        sized(
            self.exec,
            lines.saturating_mul(Lookahead::PACKING + work),
            body,
        )
    }
}

fn sized<T>(exec: &Exec, work: usize, body: impl FnOnce(&Exec) -> Result<T>) -> Result<T> {
    exec.check()?;
    if work < WORTH_THREADS {
        body(&Exec::serial())
    } else {
        body(exec)
    }
}

/// The height of a panel on each line of which `work` is spent.
fn panel_rows<P: Real>(columns: usize, work: usize) -> usize {
    // Under heavy work the sums outgrow the cache, and each visit to them must do more.
    if work > PANEL_ROWS.end {
        return PANEL_ROWS.end;
    }
    let fitting = PANEL_BYTES / (columns.max(1) * size_of::<P>());
    fitting
        .next_multiple_of(PANEL_ROWS.start)
        .clamp(PANEL_ROWS.start, PANEL_ROWS.end)
}

/// The rows of each tile.
fn stripes(n: usize) -> Vec<Range<usize>> {
    pieces(0..n, stripe_rows(n)).collect()
}

fn stripe_rows(n: usize) -> usize {
    let even = n.div_ceil(TILES).next_multiple_of(PANEL_ROWS.end);
    even.clamp(STRIPE_ROWS.start, STRIPE_ROWS.end)
}

/// The columns of each tile.
fn bands(d: usize) -> Vec<Range<usize>> {
    pieces(0..d, if d <= WHOLE_ROW { WHOLE_ROW } else { BAND }).collect()
}

fn pieces(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = whole.end;
    whole
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}

/// `task(stripe, item)` for one item per stripe. Threads share the stripes, unless each stripe
/// has more bands than that to share through its own use of `exec`.
fn for_each_stripe<T: Send>(
    exec: &Exec,
    (stripes, bands): (usize, usize),
    items: impl Iterator<Item = T>,
    task: impl Fn(usize, T) -> Result<()> + Sync,
) -> Result<()> {
    if bands > stripes {
        return items.enumerate().try_for_each(|(i, item)| task(i, item));
    }
    // A task fails only by cancellation, which `for_each` reports too.
    exec.for_each(items, |i, item| _ = task(i, item))
}

/// Adds the top left of `part` to `sums`, from the given row and column on.
fn add_part<P: Real>(sums: &mut Array2<f64>, (row, column): (usize, usize), part: &Panel<P>) {
    for i in 0..part.rows() {
        let line = sums
            .row_mut(row + i)
            .into_slice()
            .expect("sums are in row-major order");
        add_line(&mut line[column..], part.row(i));
    }
}

fn add_line<P: Real>(sums: &mut [f64], part: &[P]) {
    for (sum, &x) in sums.iter_mut().zip(part) {
        *sum += x.into();
    }
}

/// A weight of zero would not be enough: zero times infinity is NaN.
fn clear_unwanted<P: Real>(panel: &mut Panel<P>, wanted: &[bool]) {
    for i in (0..wanted.len()).filter(|&i| !wanted[i]) {
        panel.row_mut(i).fill(P::zero());
    }
}

/// Weights as products see them, and whether each still counts.
fn rounded_weights<P: Real>(weights: &[f64]) -> (Vec<P>, Vec<bool>) {
    let rounded: Vec<_> = weights.iter().map(|&w| P::from_f64(w)).collect();
    let wanted = rounded.iter().map(|&w| w != P::zero()).collect();
    (rounded, wanted)
}
