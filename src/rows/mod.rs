//! The seam between estimators and data: a few passes over rows, wherever they live.

mod cells;
mod dense;
mod element;
mod kernels;
pub(crate) mod output;
mod pack;
mod passes;
mod sparse;
mod strays;
#[cfg(test)]
mod tests;

use ndarray::{Array1, Array2, ArrayView2};

use crate::error::{Error, Result};
use crate::exec::Exec;

pub use dense::Dense;
pub use element::Element;
pub use kernels::InstructionSet;
pub use sparse::Sparse;
pub use strays::{Breach, Cell, Limits, Sieve, Strays};

/// The coordinates in which a pass sees a row: `z = (x - centre) * gain`, column by column.
///
/// Callers pick a frame in which the rows that matter are of moderate size, so that products
/// neither overflow nor cancel in single precision.
#[derive(Clone, Debug)]
pub struct Frame {
    pub centre: Array1<f64>,
    pub gain: Array1<f64>,
}

/// How exact the products in `scatter_times`, `scatter` and `gram` must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Single precision within a panel and double across panels: up to twice as fast on f64 data.
    Single,
    /// That of the data.
    Full,
}

impl Frame {
    /// The frame in which `z = x`.
    pub fn identity(d: usize) -> Self {
        Self {
            centre: Array1::zeros(d),
            gain: Array1::ones(d),
        }
    }
}

/// What a first look at every row finds.
pub struct Survey {
    /// Per row: free of NaN and infinity.
    pub finite: Vec<bool>,
    /// A wrapping sum of one hash per finite row, of its values and its position. It does not
    /// depend on the memory layout or on how the rows are split into chunks.
    pub checksum: u64,
    /// Each column's least and greatest cell, NaN aside. Only of a long array.
    pub ranges: Option<Limits>,
}

/// Rows seen along a few directions.
pub struct Projection {
    /// `k x n`: one contiguous line of `z . direction` per direction.
    pub coordinates: Array2<f32>,
    /// `|z|^2` per row; infinite or NaN where the row is not finite or overflows the frame.
    pub squared_norms: Vec<f32>,
}

/// Weighted sums about the frame's centre, not divided by the total weight.
#[derive(Clone)]
pub struct Moments {
    /// `sum w z`
    pub first: Array1<f64>,
    /// `sum w |z|^2`
    pub trace: f64,
    /// `sum w z z^T`, or the given directions times it.
    pub second: Array2<f64>,
}

/// A table of `n` rows and `d` columns. Each method is one pass over it, although one that
/// outgrows the cache may read a cell more than once.
///
/// A row with weight zero contributes exactly nothing, even if it holds NaN or overflows.
/// Weights and coefficients should be of moderate size: single precision may round them.
/// Directions are the rows of a `k x d` matrix.
pub trait Rows: Sync {
    /// `(n, d)`
    fn shape(&self) -> (usize, usize);

    /// The same rows with `Precision::Single`, where that is faster.
    fn in_single_precision(&self) -> Option<Box<dyn Rows + '_>> {
        None
    }

    fn survey(&self, exec: &Exec) -> Result<Survey>;

    fn strays(&self, exec: &Exec, sieve: Sieve) -> Result<Strays>;

    /// A sparse table's transpose, whose rows are far cheaper to read than gathered columns.
    fn sparse_columns(&self) -> Option<Sparse<'static, f64>> {
        None
    }

    /// The raw values of the given rows, which are in ascending order, in the given columns.
    fn gather(
        &self,
        exec: &Exec,
        rows: &[usize],
        columns: std::ops::Range<usize>,
    ) -> Result<Array2<f64>>;

    /// `z` for the given rows, which are in ascending order: a sample to search in memory.
    fn gather_framed(&self, exec: &Exec, frame: &Frame, rows: &[usize]) -> Result<Array2<f32>> {
        self.gather_folded(exec, frame, rows, self.shape().1)
    }

    /// The same, with column `j` added to column `j % width`. `width` is at most `d`.
    fn gather_folded(
        &self,
        exec: &Exec,
        frame: &Frame,
        rows: &[usize],
        width: usize,
    ) -> Result<Array2<f32>>;

    /// Consecutive parts that fit in the cache, each after the position of its first row.
    /// None if the table is better passed over whole.
    fn slabs(&self) -> Vec<(usize, Box<dyn Rows + '_>)> {
        Vec::new()
    }

    /// `k` may be zero, for the norms alone.
    fn project(
        &self,
        exec: &Exec,
        frame: &Frame,
        directions: ArrayView2<f64>,
    ) -> Result<Projection>;

    /// `m x d`: `sum_i coefficients[j, i] z_i` for each `j`, at the data's own precision.
    fn accumulate(
        &self,
        exec: &Exec,
        frame: &Frame,
        coefficients: ArrayView2<f64>,
    ) -> Result<Array2<f64>>;

    /// `6 x d`: `sum w z^k` for `k` from 1 to 4, and the least and the greatest `z` that has weight.
    /// Only of rows in an array.
    fn powers(&self, _: &Exec, _: &Frame, _weights: &[f64]) -> Result<Array2<f64>> {
        Err(Error::Invalid("sums of powers need an array".into()))
    }

    /// `second` is `k x d`: `sum w (z . direction) z` per direction, with no `d x d` matrix.
    fn scatter_times(
        &self,
        exec: &Exec,
        frame: &Frame,
        weights: &[f64],
        directions: ArrayView2<f64>,
    ) -> Result<Moments>;

    /// `second` is `d x d`.
    fn scatter(&self, exec: &Exec, frame: &Frame, weights: &[f64]) -> Result<Moments>;

    /// `n x n`: `z_i . z_j`. A row that is not finite or overflows spoils only its own entries.
    fn gram(&self, exec: &Exec, frame: &Frame) -> Result<Array2<f64>>;
}
