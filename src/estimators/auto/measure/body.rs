//! What the rows outside a group do anyway.

use ndarray::{Array1, Array2};

use super::super::lanes::{dot, ln, map, row, row_mut, update};
use super::super::propose::Search;
use super::{Offset, Split};
use crate::linalg::dense::matmul;

/// The principal axes along which the body's shape is read.
const SHAPE_AXES: usize = 6;
/// The terms on a row's length: its square, and two powers of its logarithm.
const LENGTH_TERMS: usize = 3;
/// Lengths are blurred by this share of the typical squared one, or a central row would be an outlier.
const BLUR: f32 = 0.1;
/// A variance below this share of the second moment is rounding.
const ROUNDING: (f32, f64) = (1e-6, 1e-3);
/// Kurtosis over a Gaussian's counts within this range: from two points to a heavy tail.
const KURTOSIS: (f32, f32) = (0.3, 10.0);

pub struct Body {
    /// The rows that it is worth, which are few if a few are heavy.
    pub rows: f32,
    /// Its mean squared distance from its mean, and its largest variance.
    pub trace: f32,
    pub widest: f32,
    /// The latter over that of round noise with the same trace (Marchenko and Pastur).
    pub anisotropy: f32,
    /// How far the logarithm of its kurtosis is from a Gaussian's, along axes that the group leaves alone.
    pub kurtosis: f32,
    /// The standard deviation of the logarithms of its rows' lengths.
    pub tails: f32,
}

/// Per row, the terms whose sums over a body describe it: those on its length, two powers of each
/// coordinate, and two more of the first few.
pub struct Terms(Array2<f32>);

impl Terms {
    pub fn new(search: &Search) -> Self {
        let (coordinates, radii) = (&search.view.coordinates, &search.view.radii);
        let k = coordinates.nrows();
        let mut terms = Array2::zeros((LENGTH_TERMS + 2 * k + 2 * k.min(SHAPE_AXES), radii.len()));
        let floor = BLUR * search.view.typical + search.sample.largest_step.powi(2);
        let logs = map(radii, radii, |r, _| {
            ln(r / floor.max(f32::MIN_POSITIVE) + 1.0) / 2.0
        });
        row_mut(&mut terms, 0).copy_from_slice(radii);
        row_mut(&mut terms, 1).copy_from_slice(&logs);
        update(row_mut(&mut terms, 2), &logs, |_, x| x * x);
        for j in 0..k {
            let (y, [first, second, third, fourth]) = (row(coordinates, j), powers(k, j));
            row_mut(&mut terms, first).copy_from_slice(y);
            update(row_mut(&mut terms, second), y, |_, y| y * y);
            if j < SHAPE_AXES {
                update(row_mut(&mut terms, third), y, |_, y| y * y * y);
                update(row_mut(&mut terms, fourth), y, |_, y| y * y * y * y);
            }
        }
        Self(terms)
    }

    /// A line of sums for each line of weights.
    pub fn summed(&self, weights: &Array2<f32>) -> Array2<f32> {
        matmul(weights.view(), self.0.t())
    }
}

/// Where the four powers of coordinate `j` are, among the terms for `k` coordinates.
fn powers(k: usize, j: usize) -> [usize; 4] {
    [j, k + j, 2 * (k + j), 2 * (k + j) + 1].map(|place| LENGTH_TERMS + place)
}

impl Body {
    pub fn new(
        search: &Search,
        split: &Split,
        sums: &[f32],
        mean: &Array1<f32>,
        offset: &Offset,
    ) -> Self {
        let (view, d) = (search.view, search.sample.dimension.max(1) as f32);
        let (k, term) = (view.basis.nrows(), |t: usize| sums[t] / split.rest);
        let step = search.sample.largest_step.powi(2) / 4.0;
        let from_centre = mean - &view.centre;
        let trace = (term(0) - from_centre.dot(&from_centre))
            .max(ROUNDING.0 * term(0))
            .max(ROUNDING.0.powi(2) * offset.squared)
            + step;
        let variance = |j: usize| (term(powers(k, j)[1]) - term(powers(k, j)[0]).powi(2)).max(0.0);
        // No top eigenvalue is below the average one.
        let least = offset.variance.max(step).max(trace / d.min(split.rest));
        let widest = (0..k).map(variance).fold(least, f32::max);

        let (mut kurtosis, mut axes) = (0.0, ROUNDING.1 as f32);
        for j in 0..k.min(SHAPE_AXES) {
            let ([m1, m2, m3, m4], v) = (
                powers(k, j).map(|t| f64::from(term(t))),
                f64::from(variance(j)),
            );
            if v > ROUNDING.1 * m2 {
                let say = 1.0 - dot(row(&view.basis, j), &offset.vector).powi(2) / offset.squared;
                let fourth = m4 - 4.0 * m1 * m3 + 6.0 * m1 * m1 * m2 - 3.0 * m1.powi(4);
                let ratio = ((fourth / (3.0 * v * v)) as f32)
                    .max(KURTOSIS.0)
                    .min(KURTOSIS.1);
                (kurtosis, axes) = (kurtosis + say * ln(ratio).abs(), axes + say);
            }
        }
        Self {
            rows: split
                .rest
                .min(split.rest.powi(2) / dot(split.others, split.others)),
            trace,
            widest,
            anisotropy: widest / (trace / d * (1.0 + (d / split.rest).sqrt()).powi(2)),
            kurtosis: kurtosis / axes,
            tails: (term(2) - term(1).powi(2)).max(0.0).sqrt(),
        }
    }
}
