//! An array with its element type erased, so that passes are compiled once and not per dtype.

use std::any::TypeId;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::Element;
use super::kernels::{Lookahead, Real, prefetch};

/// A rectangle of cells.
#[derive(Clone)]
pub struct Block {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Block {
    pub fn new(rows: &Range<usize>, columns: &Range<usize>) -> Self {
        Self {
            rows: rows.clone(),
            columns: columns.clone(),
        }
    }

    pub fn cells(&self) -> usize {
        self.rows.len() * self.columns.len()
    }
}

pub trait Cells: Read<f32> + Read<f64> + Sync {
    fn dim(&self) -> (usize, usize);

    /// See `Element::SINGLE`.
    fn is_single(&self) -> bool;

    /// Whether a *run*, a line of cells that are neighbours in memory, is a row or a column.
    fn runs_are_rows(&self) -> bool;

    fn lookahead(&self, block: &Block, work: usize) -> Lookahead;
}

/// Cells as numbers of type `W`.
pub trait Read<W>: Sync {
    /// One contiguous run per row of the result: in place if possible, else through `buffer`.
    fn runs<'a>(&'a self, block: &Block, buffer: &'a mut Vec<W>) -> ArrayView2<'a, W>;

    fn gather(&self, rows: &[usize], columns: Range<usize>, into: ArrayViewMut2<W>);
}

impl<T: Element> Cells for ArrayView2<'_, T> {
    fn dim(&self) -> (usize, usize) {
        (self.nrows(), self.ncols())
    }

    fn is_single(&self) -> bool {
        T::SINGLE
    }

    fn runs_are_rows(&self) -> bool {
        let [down, across] = [0, 1].map(|axis| self.strides()[axis].unsigned_abs());
        self.nrows() == 1 || (self.ncols() > 1 && across <= down)
    }

    fn lookahead(&self, block: &Block, work: usize) -> Lookahead {
        Lookahead::new(stored_runs(self, block), work)
    }
}

impl<T: Element, W: Real> Read<W> for ArrayView2<'_, T> {
    fn runs<'a>(&'a self, block: &Block, buffer: &'a mut Vec<W>) -> ArrayView2<'a, W> {
        let runs = stored_runs(self, block);
        if TypeId::of::<T>() == TypeId::of::<W>() && runs.strides()[1] == 1 {
            // SAFETY: `T` is `W`.
            return unsafe { runs.raw_view().cast::<W>().deref_into_view() };
        }
        buffer.clear();
        for run in runs.rows() {
            match run.as_slice() {
                Some(run) => buffer.extend(run.iter().map(|x| W::from_f64(x.to_f64()))),
                None => buffer.extend((0..run.len()).map(|i| W::from_f64(run[i].to_f64()))),
            }
        }
        ArrayView2::from_shape(runs.dim(), buffer).expect("the buffer holds every run")
    }

    fn gather(&self, rows: &[usize], columns: Range<usize>, mut into: ArrayViewMut2<W>) {
        let table = self.slice_axis(Axis(1), columns.into());
        if self.runs_are_rows() {
            let convert = |(to, x): (&mut W, &T)| *to = W::from_f64(x.to_f64());
            for (&i, mut line) in rows.iter().zip(into.rows_mut()) {
                match (line.as_slice_mut(), table.row(i).to_slice()) {
                    (Some(line), Some(row)) => line.iter_mut().zip(row).for_each(convert),
                    _ => line.iter_mut().zip(table.row(i)).for_each(convert),
                }
            }
            return;
        }
        if let (1, Some(into)) = (table.ncols(), into.as_slice_mut()) {
            let column = table.column(0);
            return into
                .iter_mut()
                .zip(rows)
                .for_each(|(to, &i)| *to = W::from_f64(column[i].to_f64()));
        }
        // A few columns at a time: each is read in order, and writes fill whole cache lines.
        let to_next_strip = table.strides()[1].wrapping_mul(W::PER_LINE as isize);
        let strips = table.axis_chunks_iter(Axis(1), W::PER_LINE);
        for (strip, mut into) in strips.zip(into.axis_chunks_iter_mut(Axis(1), W::PER_LINE)) {
            for (place, &i) in rows.iter().enumerate() {
                let mut line = into.row_mut(place);
                for j in 0..strip.ncols() {
                    let cell = &strip[[i, j]];
                    prefetch(
                        std::ptr::from_ref(cell)
                            .wrapping_offset(to_next_strip)
                            .addr(),
                    );
                    line[j] = W::from_f64(cell.to_f64());
                }
            }
        }
    }
}

fn stored_runs<'a, T: Element>(table: &ArrayView2<'a, T>, block: &Block) -> ArrayView2<'a, T> {
    let mut runs = *table;
    runs.slice_axis_inplace(Axis(0), block.rows.clone().into());
    runs.slice_axis_inplace(Axis(1), block.columns.clone().into());
    if table.runs_are_rows() {
        runs
    } else {
        runs.reversed_axes()
    }
}

/// Row `i` of what `Read::runs` gave, without the cost of making a view of it.
#[inline(always)]
pub fn run_at<'a, W>(runs: &ArrayView2<'a, W>, i: usize) -> &'a [W] {
    let (down, across) = (runs.strides()[0], runs.strides()[1]);
    assert!(i < runs.nrows() && (across == 1 || runs.ncols() <= 1));
    // SAFETY: the row exists and is contiguous.
    unsafe { std::slice::from_raw_parts(runs.as_ptr().offset(i as isize * down), runs.ncols()) }
}
