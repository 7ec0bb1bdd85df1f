//! The weighted mean and the leading eigenpairs of the weighted covariance.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};

use super::sample;
use crate::error::Result;
use crate::exec::Exec;
use crate::linalg::lanczos::Request;
pub(super) use crate::linalg::weighted::centred;
use crate::linalg::weighted::{Weighted, passes_per_matrix};
use crate::rows::{Dense, Frame, Rows};

/// Lanczos usually meets the tolerance below within this many passes.
const USUAL_PASSES: usize = 5;
/// Steps on a matrix are cheap, so there it may take this many.
const MATRIX_STEPS: usize = 32;
/// Passes in each run of Lanczos, until the top pair has converged.
const WARM_RUNS: &[usize] = &[1, 5, 12];
const COLD_RUNS: &[usize] = &[4, 12];
/// A direction that the search has missed overlaps its vectors by about `sqrt(value / trace)`.
/// The residual must be this share of that, so that the missed direction would show.
const RESIDUAL_SHARE: f64 = 0.15;
/// A sketch has about this many rows, and is worth it only if it is a small part of the table.
const SKETCH_ROWS: usize = 4096;
const SKETCH_SHARE: usize = 8;
const SKETCH_CELLS: usize = 1 << 24;

/// All in the frame's coordinates. The covariance is divided by the total weight.
#[derive(Clone, Debug)]
pub struct Spectrum {
    pub mass: f64,
    pub mean: Array1<f64>,
    pub trace: f64,
    /// The variances along `vectors`, in descending order.
    pub values: Array1<f64>,
    /// `k x d`, orthonormal. Unless `d` is small, only the first is sure to have converged.
    pub vectors: Array2<f64>,
}

/// The `k` leading eigenpairs, by the cheapest route. The rows of `start` are a first guess.
pub fn leading(
    exec: &Exec,
    rows: &dyn Rows,
    frame: &Frame,
    weights: &[f64],
    k: usize,
    start: Option<ArrayView2<f64>>,
    seed: u64,
) -> Result<Spectrum> {
    let d = rows.shape().1;
    let k = k.min(d);
    let request = |max_passes| Request {
        k,
        block: k,
        tolerance: RESIDUAL_SHARE / (d as f64).sqrt(),
        max_passes,
        seed,
    };
    let mut problem = Weighted::new(exec, rows, frame, weights);
    let pairs = if forms_matrix(rows.shape(), k) {
        problem.on_scatter(&request(MATRIX_STEPS))?
    } else {
        let runs = if start.is_some() {
            WARM_RUNS
        } else {
            COLD_RUNS
        };
        let mut pairs = problem.on_rows(&request(runs[0]), start)?;
        for &max_passes in &runs[1..] {
            let top = pairs.values[0];
            if top <= 0.0
                || pairs.residuals[0] <= RESIDUAL_SHARE * top * (top / problem.trace).sqrt()
            {
                break;
            }
            pairs = problem.on_rows(&request(max_passes), Some(pairs.vectors.view()))?;
        }
        pairs
    };
    Ok(Spectrum {
        mass: problem.mass,
        mean: problem.mean,
        trace: problem.trace,
        values: pairs.values.mapv(|x| x.max(0.0)),
        vectors: pairs.vectors,
    })
}

/// The spectrum of a sample of rows, as a `start` for `leading`, or `None` where that would save
/// nothing. Its eigenvalues err on the high side.
///
/// Long rows are drawn more often, so a few far rows that carry a direction are not missed.
pub fn sketch(
    exec: &Exec,
    rows: &dyn Rows,
    frame: &Frame,
    weights: &[f64],
    squared_norms: &[f32],
    k: usize,
    seed: u64,
) -> Result<Option<Spectrum>> {
    let (n, d) = rows.shape();
    if forms_matrix((n, d), k) || n < SKETCH_SHARE * SKETCH_ROWS || d * SKETCH_ROWS > SKETCH_CELLS {
        return Ok(None);
    }
    let energy = |(&w, &squared): (&f64, &f32)| if w > 0.0 { w * f64::from(squared) } else { 0.0 };
    let mut importance: Vec<_> = weights.iter().zip(squared_norms).map(energy).collect();
    let typical = importance.iter().sum::<f64>() / weights.iter().sum::<f64>();
    importance
        .iter_mut()
        .zip(weights)
        .for_each(|(x, w)| *x += w * typical);
    let (drawn, chances) = sample::by_importance(&importance, SKETCH_ROWS, seed);
    if drawn.is_empty() {
        return Ok(None);
    }
    let table = rows.gather_framed(exec, frame, &drawn)?;
    let fair: Vec<_> = drawn
        .iter()
        .zip(chances)
        .map(|(&i, p)| weights[i] / p)
        .collect();
    let (table, frame) = (Dense::new(table.view()), Frame::identity(d));
    leading(exec, &table, &frame, &fair, k, None, seed).map(Some)
}

/// The weighted mean in the data's units and at its precision. A column in which every row with
/// weight equals the frame's centre gets exactly that value.
pub fn weighted_mean(
    exec: &Exec,
    rows: &dyn Rows,
    frame: &Frame,
    weights: &[f64],
) -> Result<Array1<f64>> {
    let shares = &ArrayView1::from(weights) / weights.iter().sum::<f64>();
    let mean_in = |frame: &Frame| -> Result<Array1<f64>> {
        let sums = rows.accumulate(exec, frame, shares.view().insert_axis(Axis(0)))?;
        Ok(&sums.row(0) / &frame.gain + &frame.centre)
    };
    let mean = mean_in(frame)?;
    if mean.iter().all(|x| x.is_finite()) {
        return Ok(mean);
    }
    // A row with weight overflows the frame, but an average of raw values cannot.
    mean_in(&Frame::identity(mean.len()))
}

fn forms_matrix(shape: (usize, usize), k: usize) -> bool {
    passes_per_matrix(shape, shape.1, k) < USUAL_PASSES
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimators::frame::squared_norms;
    use crate::estimators::testing::{exact_spectrum, gaussian};

    #[test]
    fn every_route_finds_the_mean_and_the_top() {
        for (n, d) in [(300, 1), (300, 20), (300, 150), (300, 180), (40, 200)] {
            let mut x = gaussian(n, d, 2) + 0.5;
            x.column_mut(0).mapv_inplace(|x| 5.0 * x);
            let weights: Vec<_> = (0..n).map(|i| (i % 4) as f64 / 3.0).collect();
            let (mean, values) = exact_spectrum(&x, &weights);
            let (exec, rows, frame) = (Exec::serial(), Dense::new(x.view()), Frame::identity(d));
            let found = leading(&exec, &rows, &frame, &weights, 4, None, 0).unwrap();
            assert!((found.values[0] / values[0] - 1.0).abs() < 1e-2);
            assert!((found.trace / values.sum() - 1.0).abs() < 1e-5);
            assert!((&found.mean - &mean).iter().all(|x| x.abs() < 1e-5));
            let exact = weighted_mean(&exec, &rows, &frame, &weights).unwrap();
            assert!((exact - mean).iter().all(|x| x.abs() < 1e-13));
        }
    }

    #[test]
    fn a_sketch_sees_a_direction_that_one_row_carries() {
        let (n, d) = (SKETCH_SHARE * SKETCH_ROWS, 256);
        let pool = gaussian(997, d, 3);
        let mut x = Array2::from_shape_fn((n, d), |(i, j)| pool[[i % 997, j]] as f32);
        x[[123, 7]] = (10.0 * n as f32).sqrt();
        let (exec, rows, frame) = (Exec::serial(), Dense::new(x.view()), Frame::identity(d));
        let norms = squared_norms(&exec, &rows, &frame).unwrap();
        let start = sketch(&exec, &rows, &frame, &vec![1.0; n], &norms, 4, 0).unwrap();
        assert!(start.unwrap().vectors[[0, 7]].abs() > 0.9);
    }
}
