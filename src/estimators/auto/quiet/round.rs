//! Many columns are quiet if they look like round noise: each column, and the rows' lengths, are
//! one even clump, and no direction rises above the Marchenko-Pastur edge. A group that hides
//! below that edge moves the mean by about a standard error.

use ndarray::{Array1, Array2, ArrayView2};

use super::super::constants::QUIET;
use super::super::lanes::{dot, vectorised};
use crate::error::Result;
use crate::linalg::dense::{is_below, matmul};

pub fn mean(cells: ArrayView2<f64>) -> Result<Option<Array1<f64>>> {
    let ((n, d), cells) = (cells.dim(), cells.to_slice().expect("row-major"));
    if n < QUIET.fewest_rows {
        return Ok(None);
    }
    let columns = Moments::new(cells, d);
    let varying = columns.second.iter().filter(|&&x| x != 0.0).count();
    let constant = |j: usize| {
        columns.second[j] == 0.0 && cells.iter().skip(j).step_by(d).all(|&x| x == cells[j])
    };
    let clump = Clump::new(n, &columns);
    if varying < 2 || !(0..d).all(|j| clump.holds(&columns, j) || constant(j)) {
        return Ok(None);
    }

    let (directions, lengths) = directions_and_lengths(cells, &columns);
    let rows = Moments::new(&lengths, 1);
    let reach = (Clump::deviations(n) + 1.0) * rows.second[0].sqrt();
    if !clump.holds(&rows, 0) || lengths.iter().any(|x| (x - rows.mean[0]).abs() > reach) {
        return Ok(None);
    }

    let (z, (n, d)) = (directions.view(), (n as f64, varying as f64));
    let gram = if z.nrows() < z.ncols() {
        matmul(z, z.t())
    } else {
        matmul(z.t(), z)
    };
    // The edge, and the scale on which the top eigenvalue strays from it (Johnstone 2001).
    let root = n.sqrt() + d.sqrt();
    let edge = root * (root + QUIET.past_the_edge * (n.sqrt().recip() + d.sqrt().recip()).cbrt());
    Ok(is_below(gram, (edge / d) as f32)?.then(|| columns.mean.into()))
}

/// Per column, the mean and the central moments.
struct Moments {
    mean: Vec<f64>,
    second: Vec<f64>,
    third: Vec<f64>,
    fourth: Vec<f64>,
}

impl Moments {
    fn new(cells: &[f64], d: usize) -> Self {
        let (share, origin) = (d as f64 / cells.len() as f64, &cells[..d]);
        let [mut mean, mut second, mut third, mut fourth] = [(); 4].map(|()| vec![0.0; d]);
        vectorised(
            #[inline(always)]
            || {
                for row in cells.chunks_exact(d) {
                    (0..d).for_each(|j| mean[j] += row[j] - origin[j]);
                }
                (0..d).for_each(|j| mean[j] = origin[j] + mean[j] * share);
                let (mean, second, third, fourth) = (
                    &mean[..d],
                    &mut second[..d],
                    &mut third[..d],
                    &mut fourth[..d],
                );
                for row in cells.chunks_exact(d) {
                    for j in 0..d {
                        let x = row[j] - mean[j];
                        let square = x * x * share;
                        second[j] += square;
                        third[j] += square * x;
                        fourth[j] += square * x * x;
                    }
                }
            },
        );
        Self {
            mean,
            second,
            third,
            fourth,
        }
    }
}

/// What chance leaves of a Gaussian's shape in every column of a table.
struct Clump {
    most_skew: f64,
    /// Kurtosis less squared skewness less 1, which is 2 in a Gaussian and 0 in two points (Pearson).
    least_excess: f64,
}

impl Clump {
    fn new(n: usize, columns: &Moments) -> Self {
        let d = columns.mean.len();
        let luck = Self::deviations(d) / (n as f64).sqrt();
        // Rows of unlike lengths raise every column's kurtosis, and the noise in its skewness.
        let kurtosis =
            |j: usize| (columns.fourth[j] / columns.second[j].powi(2) / 3.0).min(2.0 * QUIET.tails);
        let tails = ((0..d).map(kurtosis).sum::<f64>() / d as f64).clamp(1.0, QUIET.tails);
        Self {
            most_skew: QUIET.skew + 6f64.sqrt() * luck * if d > n { tails * tails } else { 1.0 },
            least_excess: 2.0 * (-2.0 * luck).exp(),
        }
    }

    /// How many deviations the largest of so many Gaussian values seldom passes.
    fn deviations(count: usize) -> f64 {
        (2.0 * (count as f64).ln()).sqrt() + QUIET.past_the_largest
    }

    fn holds(&self, moments: &Moments, j: usize) -> bool {
        let (variance, fourth) = (moments.second[j], moments.fourth[j]);
        let skew_squared = (moments.third[j] / variance).powi(2) / variance;
        fourth.is_normal()
            && skew_squared <= self.most_skew.powi(2)
            && fourth / variance / variance - skew_squared - 1.0 >= self.least_excess
    }
}

/// The standardised rows as unit vectors, so that long rows raise no direction, and the roots of
/// their lengths, which are about Gaussian.
fn directions_and_lengths(cells: &[f64], columns: &Moments) -> (Array2<f32>, Vec<f64>) {
    let (d, mean) = (columns.mean.len(), &columns.mean);
    let gain = |&variance: &f64| {
        if variance > 0.0 {
            variance.sqrt().recip()
        } else {
            0.0
        }
    };
    let gains: Vec<_> = columns.second.iter().map(gain).collect();
    let (mut directions, mut lengths) = (
        vec![0.0f32; cells.len()],
        Vec::with_capacity(cells.len() / d),
    );
    vectorised(
        #[inline(always)]
        || {
            let (mean, gains) = (&mean[..d], &gains[..d]);
            for (z, row) in directions.chunks_exact_mut(d).zip(cells.chunks_exact(d)) {
                (0..d).for_each(|j| z[j] = ((row[j] - mean[j]) * gains[j]) as f32);
                let length = dot(z, z).max(f32::MIN_POSITIVE).sqrt();
                let factor = length.recip();
                z.iter_mut().for_each(|z| *z *= factor);
                lengths.push(f64::from(length.sqrt()));
            }
        },
    );
    let directions = Array2::from_shape_vec((lengths.len(), d), directions);
    (directions.expect("one for each cell"), lengths)
}
