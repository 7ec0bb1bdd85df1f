//! A narrow gap condemns only rows that are otherwise ordinary. Rows that differ in other columns
//! too are a kind of their own, such as a tissue or a season, and the search must judge them.

use ndarray::{Array1, ArrayView2, Axis};

use super::constants::{FEW_CELLS, PECULIAR};
use super::gap::Gap;
use super::reader::{Reader, Reading};
use crate::error::Result;

pub fn spare_the_peculiar(reader: &Reader, reading: &mut Reading) -> Result<()> {
    let is_narrow =
        |gap: &Gap| gap.is_wild && gap.outer > FEW_CELLS && gap.inner > 0.0 && !gap.is_sure();
    if reading.is_widespread || !reading.gaps.iter().any(is_narrow) {
        return Ok(());
    }
    let cells_in = |columns| reader.table.gather(reader.exec, &reader.rows, columns);
    let others = cells_in(0..reader.table.shape().1.min(PECULIAR.columns))?;
    let (others, mut is_heard) = (standardised(others.view()), vec![true; others.ncols()]);
    for gap in reading
        .gaps
        .iter()
        .filter(|gap| gap.is_wild && gap.column < others.ncols())
    {
        is_heard[gap.column] = false;
    }
    let heard = is_heard.iter().filter(|&&is_heard| is_heard).count() as f64;
    for gap in reading.gaps.iter_mut().filter(|gap| is_narrow(gap)) {
        let own = cells_in(gap.column..gap.column + 1)?;
        let (mut sums, mut count) = (Array1::<f64>::zeros(others.ncols()), 0.0);
        for (row, _) in others
            .rows()
            .into_iter()
            .zip(&own)
            .filter(|&(_, &x)| gap.is_short_of(x))
        {
            (sums, count) = (sums + row, count + 1.0);
        }
        let chance = count * (1.0 - count / own.len() as f64);
        let squares = sums
            .iter()
            .zip(&is_heard)
            .filter(|&(_, &is_heard)| is_heard);
        let total: f64 = squares
            .map(|(sum, _)| (sum * sum / chance).min(PECULIAR.most))
            .sum();
        gap.is_wild = total <= PECULIAR.mean * heard;
    }
    Ok(())
}

/// Missing cells, and those of a constant column, are zero.
fn standardised(cells: ArrayView2<f64>) -> ndarray::Array2<f64> {
    let mut cells = cells.to_owned();
    let mean_of = |cells: &ndarray::Array2<f64>, term: fn(f64) -> f64| {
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
    cells.mapv_into(|z| if z.is_finite() { z } else { 0.0 })
}
