//! The weighted covariance matrix.

use ndarray::Array2;

use super::centring::{Scaling, settle};
use super::weighted::centred;
use crate::error::Result;
use crate::exec::Exec;
use crate::memory::Reserve;
use crate::rows::Rows;

/// `sum w (x - mean) (x - mean)^T / sum w`. Weights lie in `[0, 1]`, and the largest is near 1.
pub fn covariance(exec: &Exec, rows: &dyn Rows, weights: &[f64]) -> Result<Array2<f64>> {
    let _room = Reserve::for_table(rows.shape())?;
    let scatter = |frame: &_| rows.scatter(exec, frame, weights);
    let (frame, moments) = settle(exec, rows, weights, Scaling::PerColumn, scatter)?;
    let (_, _, mut matrix) = centred(moments, weights.iter().sum(), None);
    if frame.gain.iter().any(|&gain| gain != 1.0) {
        for ((i, j), cell) in matrix.indexed_iter_mut() {
            // By exponents, because either gain alone may overflow where both together do not.
            let half = -(frame.gain[i].log2() + frame.gain[j].log2()) / 2.0;
            *cell = *cell * half.floor().exp2() * half.ceil().exp2();
        }
    }
    Ok(matrix)
}
