//! A gap that the other columns could excuse condemns only rows that are otherwise ordinary. Rows
//! that differ elsewhere too are a kind of their own, such as a tissue or a season, and the search
//! must judge them.

use std::cell::OnceCell;

use ndarray::{Array1, Array2, ArrayView2};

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
    let (varying, most) = (others.pow2().sum() / others.nrows() as f32, OnceCell::new());
    for gap in reading.gaps.iter_mut().filter(|gap| is_open(gap)) {
        let own = reader.gather(gap.column..gap.column + 1)?;
        let (mut sums, mut count) = (Array1::<f32>::zeros(width), 0.0);
        let rows = others.rows().into_iter().zip(&own);
        for (row, _) in rows.filter(|&(_, &x)| gap.is_short_of(x)) {
            (sums, count) = (sums + row, count + 1.0);
        }
        let chance = count * (1.0 - count / own.len() as f32);
        let squared_t = |sum: &f32| (sum * sum / chance).min(PECULIAR.most);
        let total: f32 = sums.iter().map(squared_t).sum();
        gap.is_wild = total <= PECULIAR.least_mean * varying
            || total <= *most.get_or_init(|| most_by_chance(others.view()));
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
    count * root.powi(3)
}

/// Missing cells, and those of a constant column, are zero.
fn standardised(cells: ArrayView2<f64>) -> Array2<f32> {
    let (d, flat) = (cells.ncols(), cells.to_slice().expect("row-major"));
    let mean_of = |centres: &[f64], is_squared: bool| {
        let (mut sums, mut counts) = (vec![0.0; d], vec![0.0; d]);
        for row in flat.chunks_exact(d) {
            for ((sum, count), (x, centre)) in sums
                .iter_mut()
                .zip(&mut counts)
                .zip(row.iter().zip(centres))
            {
                let offset = if x.is_finite() { x - centre } else { 0.0 };
                *sum += offset * if is_squared { offset } else { 1.0 };
                *count += f64::from(x.is_finite());
            }
        }
        sums.iter()
            .zip(counts)
            .map(|(sum, count)| sum / count)
            .collect::<Vec<_>>()
    };
    let means = mean_of(&vec![0.0; d], false);
    let gains: Vec<_> = mean_of(&means, true)
        .iter()
        .map(|x| x.sqrt().recip())
        .collect();
    let mut standard = Vec::with_capacity(flat.len());
    for row in flat.chunks_exact(d) {
        let cells = row.iter().zip(&means).zip(&gains);
        let cells = cells.map(|((x, mean), gain)| ((x - mean) * gain) as f32);
        standard.extend(cells.map(|z| if z.is_finite() { z } else { 0.0 }));
    }
    Array2::from_shape_vec(cells.dim(), standard).expect("one for each cell")
}
