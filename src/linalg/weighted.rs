//! The weighted covariance as an operator, and the one choice of how to reach its eigenpairs.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::dense::{matmul, symmetric_eigen};
use super::lanczos::{Eigenpairs, Request, top_eigenpairs};
use crate::error::Result;
use crate::exec::Exec;
use crate::memory::Reserve;
use crate::rows::{Frame, Moments, Rows};

/// The longest side of a matrix that may be formed: 32 MiB.
const LONGEST_SIDE: usize = 2048;
/// Up to this side, a full decomposition is faster than Lanczos.
const DECOMPOSED_SIDE: usize = 160;
/// Reading a cell costs as much as this many multiply-adds. Each vector of a block adds two.
const READING_COST: usize = 12;

/// How many Lanczos passes over a table of `shape` cost as much as forming a matrix of this `side`
/// from it. A caller that expects to need more should form the matrix.
pub fn passes_per_matrix((n, d): (usize, usize), side: usize, block: usize) -> usize {
    // Lanczos on a matrix larger than the table would only be slower.
    if side > LONGEST_SIDE || side > n.min(d).max(DECOMPOSED_SIDE) {
        return usize::MAX;
    }
    side / 2 / (READING_COST + 2 * block)
}

/// The covariance of weighted rows in a frame, divided by the total weight.
pub struct Weighted<'a> {
    pub exec: &'a Exec,
    pub rows: &'a dyn Rows,
    pub frame: &'a Frame,
    pub weights: &'a [f64],
    pub mass: f64,
    /// The mean and the trace are by-products of either route, and zero until one has run.
    pub mean: Array1<f64>,
    pub trace: f64,
}

impl<'a> Weighted<'a> {
    pub fn new(exec: &'a Exec, rows: &'a dyn Rows, frame: &'a Frame, weights: &'a [f64]) -> Self {
        Self {
            exec,
            rows,
            frame,
            weights,
            mass: weights.iter().sum(),
            mean: Array1::zeros(rows.shape().1),
            trace: 0.0,
        }
    }

    /// By Lanczos, with a pass for each step.
    pub fn on_rows(
        &mut self,
        request: &Request,
        start: Option<ArrayView2<f64>>,
    ) -> Result<Eigenpairs> {
        let (exec, rows) = (self.exec, self.rows);
        let mut operator = |block: ArrayView2<f64>| {
            let moments = rows.scatter_times(exec, self.frame, self.weights, block)?;
            let image;
            (self.mean, self.trace, image) = centred(moments, self.mass, Some(block));
            Ok(image)
        };
        top_eigenpairs(exec, &mut operator, rows.shape().1, request, start)
    }

    /// From the `d x d` matrix, in one pass.
    pub fn on_scatter(&mut self, request: &Request) -> Result<Eigenpairs> {
        let moments = self.rows.scatter(self.exec, self.frame, self.weights)?;
        let matrix;
        (self.mean, self.trace, matrix) = centred(moments, self.mass, None);
        on_matrix(self.exec, matrix.view(), request)
    }
}

/// The mean, and the covariance's trace and its product with `directions` (or itself).
pub fn centred(
    moments: Moments,
    mass: f64,
    directions: Option<ArrayView2<f64>>,
) -> (Array1<f64>, f64, Array2<f64>) {
    let mean = moments.first / mass;
    let along = directions.map_or_else(|| mean.clone(), |v| v.dot(&mean));
    let (mut product, share) = (moments.second, mass.recip());
    for (mut line, along) in product.rows_mut().into_iter().zip(along) {
        line.zip_mut_with(&mean, |cell, &mean| *cell = *cell * share - along * mean);
    }
    let trace = (moments.trace / mass - mean.dot(&mean)).max(0.0);
    (mean, trace, product)
}

pub fn on_matrix(exec: &Exec, matrix: ArrayView2<f64>, request: &Request) -> Result<Eigenpairs> {
    let side = matrix.nrows();
    // Lanczos gains nothing once its basis would fill much of the space.
    if side > DECOMPOSED_SIDE.max(16 * request.k) {
        return top_eigenpairs(
            exec,
            &mut |block| Ok(matmul(block, matrix)),
            side,
            request,
            None,
        );
    }
    let k = request.k.min(side);
    let (values, vectors) = symmetric_eigen(matrix)?;
    let _room = Reserve::of::<f64>(4 * k * side)?;
    let (values, vectors) = (
        values.slice(s![..k]).to_owned(),
        vectors.slice(s![..k, ..]).to_owned(),
    );
    let residuals =
        misfit(matrix, &values, &vectors).map_axis(Axis(1), |line| line.dot(&line).sqrt());
    Ok(Eigenpairs {
        values,
        vectors,
        residuals,
        converged: true,
    })
}

/// `A v - value v` for each pair.
pub fn misfit(matrix: ArrayView2<f64>, values: &Array1<f64>, vectors: &Array2<f64>) -> Array2<f64> {
    matmul(vectors.view(), matrix) - vectors * &values.view().insert_axis(Axis(1))
}
