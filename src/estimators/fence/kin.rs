//! A gap that the other columns could excuse condemns only rows that are otherwise ordinary. Rows
//! that differ elsewhere too are a kind of their own, such as a tissue or a season, and the search
//! must judge them.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::constants::{FEW_CELLS, PECULIAR};
use super::gap::Gap;
use super::reader::{Reader, Reading};
use crate::error::Result;
use crate::linalg::dense::matmul;

pub fn spare_the_peculiar(reader: &Reader, reading: &mut Reading) -> Result<()> {
    let excusable = reading.excusable;
    let is_open = |gap: &Gap| {
        let is_excusable = !gap.is_sure() || (!gap.is_level && gap.size() < excusable);
        gap.is_wild && gap.outer > FEW_CELLS && gap.inner > 0.0 && is_excusable
    };
    if reading.is_widespread() || !reading.gaps.iter().any(is_open) {
        return Ok(());
    }
    let width = PECULIAR.columns.max(PECULIAR.cells / reader.rows.len());
    let width = width.min(reader.table.shape().1);
    let mut others = standardised(reader.gather(0..width)?.view());
    let wild = reading.gaps.iter().filter(|gap| gap.is_wild);
    for gap in wild.filter(|gap| gap.column < width) {
        others.column_mut(gap.column).fill(0.0);
    }
    let most = most_by_chance(others.view());
    for gap in reading.gaps.iter_mut().filter(|gap| is_open(gap)) {
        let own = reader.gather(gap.column..gap.column + 1)?;
        let (mut sums, mut count) = (Array1::<f32>::zeros(width), 0.0);
        let rows = others.rows().into_iter().zip(&own);
        for (row, _) in rows.filter(|&(_, &x)| gap.is_short_of(x)) {
            (sums, count) = (sums + row, count + 1.0);
        }
        let chance = count * (1.0 - count / own.len() as f32);
        let squared_t = |sum: &f32| (sum * sum / chance).min(PECULIAR.most);
        gap.is_wild = sums.iter().map(squared_t).sum::<f32>() <= most;
    }
    Ok(())
}

/// What the squared t statistics of random rows seldom add up to. The sum is about a chi-squared
/// one, with fewer degrees of freedom the more the columns correlate (Satterthwaite), and the cube
/// root of that is about Gaussian (Wilson and Hilferty).
fn most_by_chance(columns: ArrayView2<f32>) -> f32 {
    // Both products have the trace and the norm of the columns' correlations.
    let correlations = match columns.ncols() < columns.nrows() {
        true => matmul(columns.t(), columns),
        false => matmul(columns, columns.t()),
    } / columns.nrows() as f32;
    let count = correlations.diag().sum();
    let variance = 2.0 / 9.0 * correlations.pow2().sum() / count.max(1.0).powi(2);
    let root = 1.0 - variance + PECULIAR.deviations * variance.sqrt();
    count * root.powi(3).max(PECULIAR.least_mean)
}

/// Missing cells, and those of a constant column, are zero.
fn standardised(cells: ArrayView2<f64>) -> Array2<f32> {
    let mut cells = cells.to_owned();
    let mean_of = |cells: &Array2<f64>, term: fn(f64) -> f64| {
        let add = |&(sum, count): &(f64, f64), &x: &f64| match x.is_finite() {
            true => (sum + term(x), count + 1.0),
            false => (sum, count),
        };
        cells
            .fold_axis(Axis(0), (0.0, 0.0), add)
            .mapv(|(sum, count)| sum / count)
    };
    cells -= &mean_of(&cells, |x| x);
    cells /= &mean_of(&cells, |x| x * x).mapv(f64::sqrt);
    cells.mapv(|z| if z.is_finite() { z as f32 } else { 0.0 })
}
