//! The leading eigenpairs of the weighted covariance, by the route that suits the shape.

use ndarray::{Array2, Axis, aview1};

use super::centring::{Scaling, settle};
use super::dense::matmul;
use super::lanczos::{Eigenpairs, Request};
use super::weighted::{Weighted, misfit, on_matrix, passes_per_matrix};
use crate::error::Result;
use crate::exec::Exec;
use crate::memory::Reserve;
use crate::rows::Rows;

/// With fewer passes to spend, Lanczos would too often run out before it converges.
const FEWEST_PASSES: usize = 12;
/// Mixing rows magnifies rounding by the ratio of the eigenvalues, which must stay above this.
const WELL_MIXED: f64 = 0.01;

/// Of the matrix that `covariance` gives, with each vector's largest component positive.
///
/// Lanczos runs on the rows until it has spent what the smaller of the `d x d` and `n x n`
/// matrices would cost, and then goes on with that matrix, if it is small enough to form.
pub fn principal_axes(
    exec: &Exec,
    rows: &dyn Rows,
    weights: &[f64],
    request: &Request,
) -> Result<Eigenpairs> {
    let (n, d) = rows.shape();
    let _room = Reserve::for_table((n, d))?;
    let no_directions = Array2::zeros((0, d));
    let first_moment = |frame: &_| rows.scatter_times(exec, frame, weights, no_directions.view());
    let (frame, _) = settle(exec, rows, weights, Scaling::Uniform, first_moment)?;
    let mut problem = Weighted::new(exec, rows, &frame, weights);

    let affordable = passes_per_matrix((n, d), n.min(d), request.block);
    let mut pairs = if affordable < FEWEST_PASSES {
        problem.on_smaller_matrix(request)?
    } else {
        let max_passes = affordable.min(request.max_passes);
        match problem.on_rows(
            &Request {
                max_passes,
                ..*request
            },
            None,
        )? {
            pairs if pairs.converged || max_passes == request.max_passes => pairs,
            _ => problem.on_smaller_matrix(request)?,
        }
    };

    let gain = frame.gain[0];
    pairs
        .values
        .mapv_inplace(|value| value.max(0.0) / gain / gain);
    pairs
        .residuals
        .mapv_inplace(|residual| residual / gain / gain);
    for mut vector in pairs.vectors.rows_mut() {
        let largest = vector.fold(0.0, |a: f64, &b| if b.abs() > a.abs() { b } else { a });
        if largest < 0.0 {
            vector *= -1.0;
        }
    }
    Ok(pairs)
}

impl Weighted<'_> {
    fn on_smaller_matrix(&mut self, request: &Request) -> Result<Eigenpairs> {
        match self.rows.shape() {
            (n, d) if d > n => self.on_gram(request),
            _ => self.on_scatter(request),
        }
    }

    /// The Gram matrix has the same eigenvalues, and its eigenvectors say how to mix the rows.
    fn on_gram(&mut self, request: &Request) -> Result<Eigenpairs> {
        let shares = &aview1(self.weights) / self.mass;
        let roots = shares.sqrt();
        let mut gram = self.rows.gram(self.exec, self.frame)?;
        for i in (0..shares.len()).filter(|&i| shares[i] == 0.0) {
            gram.row_mut(i).fill(0.0);
            gram.column_mut(i).fill(0.0);
        }
        let with_mean = gram.dot(&shares);
        let of_mean = with_mean.dot(&shares);
        for ((i, j), cell) in gram.indexed_iter_mut() {
            *cell = (*cell - with_mean[i] - with_mean[j] + of_mean) * roots[i] * roots[j];
        }

        let found = on_matrix(self.exec, gram.view(), request)?;
        let _room = Reserve::of::<f64>(4 * found.vectors.len())?;
        let mut mixtures = &found.vectors * &roots;
        for mut mixture in mixtures.rows_mut() {
            let total = mixture.sum();
            mixture.scaled_add(-total, &shares);
        }
        let mut vectors = self
            .rows
            .accumulate(self.exec, self.frame, mixtures.view())?;

        let weakest = found.values.get(request.k - 1).copied().unwrap_or(0.0);
        if weakest > WELL_MIXED * found.values[0] {
            // The same mixing takes the Gram matrix's residual vectors to the covariance's.
            let misfit = misfit(gram.view(), &found.values, &found.vectors);
            let squared = (matmul(misfit.view(), gram.view()) * misfit).sum_axis(Axis(1));
            let residuals = (squared / &found.values).abs().sqrt();
            if request.is_met(&found.values, &residuals) {
                for mut vector in vectors.rows_mut() {
                    let length = vector.dot(&vector).sqrt();
                    vector *= length.recip();
                }
                return Ok(Eigenpairs {
                    values: found.values,
                    vectors,
                    residuals,
                    converged: true,
                });
            }
        }
        // Passes on the rows mend the weak vectors, and complete them beyond the rank.
        self.on_rows(
            &Request {
                block: request.k,
                ..*request
            },
            Some(vectors.view()),
        )
    }
}
