//! The leading subspace of the rows that still have weight, and each row's place in it.

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1, concatenate, s};

use super::super::constants::{DIRECTIONS, LONGEST_ROW, PROBES, ROWS_PER_DIRECTION};
use super::super::lanes::{change, dot, map, row, row_mut, sums, update};
use super::{Sample, evenly};
use crate::error::Result;
use crate::linalg::dense::{matmul, symmetric_eigen};
use crate::rows::{Dense, Frame, Rows};

/// Up to this many columns the covariance matrix is formed, and iterating on it is nearly free.
const FEW_COLUMNS: usize = 128;
/// The steps of subspace iteration, and the fewest on the rows themselves. More follow while the
/// variances are within a factor of `FLAT`, and the largest grows by more than `SETTLED`.
const ITERATIONS: (usize, usize) = (8, 3);
const FLAT: f32 = 2.0;
const SETTLED: f32 = 1.06;
/// A variance below this share of the largest is lost in single precision.
const ROUNDING: f64 = 1e-6;
/// So is a direction whose squared length falls to this share when the others are taken off it.
const DEPENDENT: f32 = 1e-11;
/// One that falls to this share is swept again (Kahan's "twice is enough").
const CANCELLED: f32 = 0.1;
/// The most rows of a sample that are ranked by length, and the columns on which cells are compared. Cost.
const RANKED_ROWS: usize = 1024;
const COMPARED_COLUMNS: usize = 64;

pub struct Projection {
    pub mass: f32,
    /// The weights that chose the subspace, in which no row counts as very long, and their mean.
    pub tamed: Vec<f32>,
    pub centre: Array1<f32>,
    /// `k x d`, orthonormal, the widest direction first.
    pub basis: Array2<f32>,
    /// `k x m`, about `centre`.
    pub coordinates: Array2<f32>,
    /// The same, uncorrelated and of variance 1 under the weights themselves.
    pub whitened: Whitened,
    /// Per row, the squared distance from `centre`.
    pub radii: Vec<f32>,
    /// The median squared length.
    pub typical: f32,
    /// The largest variance under the tamed weights.
    pub core_variance: f32,
    /// The rows by their length, so in an order that does not depend on the table's.
    pub order: Vec<usize>,
    /// Rows at evenly spaced ranks of length. Any large crowd of equal rows is among them.
    pub probes: Vec<usize>,
    /// Columns at evenly spaced ranks of kurtosis.
    pub some_columns: Vec<usize>,
}

/// `places = axes (coordinates - mean)`
pub struct Whitened {
    pub axes: Array2<f32>,
    pub mean: Array1<f32>,
    pub places: Array2<f32>,
}

impl Projection {
    /// `None` if nothing varies. `earlier` is the basis of the last look.
    pub fn new(sample: &Sample, earlier: Option<ArrayView2<f32>>) -> Result<Option<Self>> {
        let (mass, weights) = (sample.mass(), &sample.weights);
        let lengths = lengths_about_the_mean(sample)?;
        let order = rank_by_length(sample, &lengths);
        let typical = lengths[order[order.len() / 2]];
        let probes: Vec<_> = evenly(&order, PROBES).collect();
        let longest = LONGEST_ROW * (typical + sample.largest_step.powi(2)).max(f32::MIN_POSITIVE);
        let all_central = typical == 0.0 && sample.largest_step == 0.0;
        let tamed = map(weights, &lengths, |w, norm| {
            if norm > longest && !all_central {
                w * longest / norm
            } else {
                w
            }
        });
        let tamed_mass = sums(&tamed, &tamed, |w, _| [w])[0];
        let shares = aview1(&tamed).mapv(|w| w / tamed_mass);
        let centre = sample
            .combine(shares.view().insert_axis(Axis(0)))?
            .remove_axis(Axis(0));

        let k = DIRECTIONS
            .min(sample.dimension)
            .min((mass / ROWS_PER_DIRECTION) as usize)
            .max(1);
        let shares = shares.as_slice().expect("contiguous");
        let start = first_guess(sample, k, &probes, &centre, earlier);
        let (variances, mut basis) = leading(sample, shares, &centre, start)?;
        let trace = dot(shares, &sample.norms) - centre.dot(&centre);
        let k = above_the_noise(&variances, trace, sample.dimension, mass);
        basis = orthonormal(basis.slice_move(s![..k, ..]));
        let k = basis.nrows();
        if k == 0 {
            return Ok(None);
        }
        let directions = concatenate![Axis(0), basis, centre.view().insert_axis(Axis(0))];
        let (mut coordinates, origin) =
            (sample.project(directions.view())?, directions.dot(&centre));
        let radii = map(&sample.norms, row(&coordinates, k), |norm, along| {
            (norm - 2.0 * along + origin[k]).max(0.0)
        });
        coordinates.slice_collapse(s![..k, ..]);
        coordinates -= &origin.slice(s![..k]).insert_axis(Axis(1));
        let whitened = Whitened::new(&coordinates, weights, 0.0)?;
        Ok((!whitened.axes.is_empty()).then_some(Self {
            mass,
            tamed,
            centre,
            basis,
            coordinates,
            whitened,
            radii,
            typical,
            core_variance: variances[0],
            order,
            probes,
            some_columns: some_columns(sample),
        }))
    }

    /// The largest variance within the subspace, under the weights themselves.
    pub fn top_variance(&self) -> f32 {
        let axis = row(&self.whitened.axes, 0);
        dot(axis, axis).recip()
    }

    /// The same in any direction, if the weight that taming hid from the subspace all lay along it.
    pub fn top_variance_at_most(&self, sample: &Sample) -> f64 {
        let within = squared_lengths(&self.coordinates);
        let outside = map(&self.radii, &within, |all, within| (all - within).max(0.0));
        let hidden = map(&sample.weights, &self.tamed, |w, tamed| w - tamed);
        f64::from(self.top_variance() + dot(&hidden, &outside) / self.mass)
    }
}

/// How many directions are worth a search: those above the Marchenko-Pastur edge of the variance
/// that is left, and one that is not. All of them if they span the columns.
fn above_the_noise(variances: &[f32], mut trace: f32, dimension: usize, rows: f32) -> usize {
    for (j, &variance) in variances
        .iter()
        .enumerate()
        .filter(|_| variances.len() < dimension)
    {
        let d = (dimension - j) as f32;
        if variance < trace / d * (1.0 + (d / rows).sqrt()).powi(2) && rows > 4.0 * PROBES as f32 {
            return j + 1;
        }
        trace -= variance;
    }
    variances.len()
}

impl Whitened {
    /// `ridge` is added to every variance.
    pub fn new(coordinates: &Array2<f32>, weights: &[f32], ridge: f64) -> Result<Self> {
        let (mean, covariance) = covariance(coordinates, weights);
        let (variances, mut axes) = eigen(&covariance)?;
        let variances = variances.mapv(|x| x.max(0.0) + ridge);
        let floor = (ROUNDING * variances[0]).max(f64::from(f32::MIN_POSITIVE));
        axes.slice_collapse(s![..variances.iter().filter(|&&x| x > floor).count(), ..]);
        for (mut axis, variance) in axes.rows_mut().into_iter().zip(variances) {
            axis /= variance.sqrt() as f32;
        }
        let places = matmul(axes.view(), coordinates.view()) - axes.dot(&mean).insert_axis(Axis(1));
        Ok(Self { axes, mean, places })
    }
}

/// Per row, the squared length of its `k` coordinates.
pub fn squared_lengths(coordinates: &Array2<f32>) -> Vec<f32> {
    let mut lengths = vec![0.0; coordinates.ncols()];
    (0..coordinates.nrows())
        .for_each(|j| update(&mut lengths, row(coordinates, j), |sum, x| sum + x * x));
    lengths
}

/// The weighted mean and covariance of `k x m` coordinates.
fn covariance(coordinates: &Array2<f32>, weights: &[f32]) -> (Array1<f32>, Array2<f32>) {
    let mass = sums(weights, weights, |w, _| [w])[0];
    let mean = Array1::from_shape_fn(coordinates.nrows(), |j| {
        dot(row(coordinates, j), weights) / mass
    });
    let (mut scaled, roots) = (
        coordinates.clone(),
        map(weights, weights, |w, _| (w / mass).sqrt()),
    );
    for (j, &mean) in mean.iter().enumerate() {
        update(row_mut(&mut scaled, j), &roots, |x, root| (x - mean) * root);
    }
    (mean, matmul(scaled.view(), scaled.t()))
}

fn eigen(matrix: &Array2<f32>) -> Result<(Array1<f64>, Array2<f32>)> {
    let (values, vectors) = symmetric_eigen(matrix.mapv(f64::from).view())?;
    Ok((values, vectors.mapv(|x| x as f32)))
}

/// Squared lengths about the plain mean, which no seed changes; or about the sample's robust
/// origin, if the mean is no place that most rows are near.
fn lengths_about_the_mean(sample: &Sample) -> Result<Vec<f32>> {
    let mean = aview1(&sample.powers[0]);
    let squared = mean.dot(&mean);
    let [nearer] = sums(&sample.norms, &sample.weights, |norm, w| {
        [if norm < squared { w } else { -w }]
    });
    if nearer >= 0.0 {
        return Ok(sample.norms.clone());
    }
    let along = sample.project(mean.insert_axis(Axis(0)))?;
    Ok(map(&sample.norms, row(&along, 0), |norm, along| {
        (norm - 2.0 * along + squared).max(0.0)
    }))
}

/// The rows that are not light, the shortest first. Of a random sample only some are ranked.
fn rank_by_length(sample: &Sample, lengths: &[f32]) -> Vec<usize> {
    let heavy = sample
        .weights
        .iter()
        .fold(0.0, |most: f32, &w| most.max(w))
        .min(1.0)
        / 2.0;
    let rows = (0..lengths.len()).filter(|&i| sample.weights[i] > heavy);
    let stride = if sample.whole {
        1
    } else {
        lengths.len().div_ceil(RANKED_ROWS)
    };
    // The bits of a positive float sort as it does.
    let key = |i: usize| u64::from(lengths[i].to_bits()) << 32 | i as u64;
    let mut keys: Vec<_> = rows.step_by(stride).map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| key as u32 as usize).collect()
}

fn some_columns(sample: &Sample) -> Vec<usize> {
    if sample.distinct.len() <= COMPARED_COLUMNS {
        return sample.distinct.clone();
    }
    let key = |&j: &usize| u64::from((sample.shape(j).1 as f32).abs().to_bits()) << 32 | j as u64;
    let mut keys: Vec<_> = sample.distinct.iter().map(key).collect();
    keys.sort_unstable();
    evenly(&keys, COMPARED_COLUMNS)
        .map(|key| key as u32 as usize)
        .collect()
}

/// `k` directions to start from. They are sums of rows, so the order of the columns does not matter.
fn first_guess(
    sample: &Sample,
    k: usize,
    probes: &[usize],
    centre: &Array1<f32>,
    earlier: Option<ArrayView2<f32>>,
) -> Array2<f32> {
    let (weights, d) = (&sample.weights, sample.cells.ncols());
    if d == k {
        return Array2::eye(d);
    }
    let mut block = Array2::zeros((k, d));
    for (i, &probe) in probes.iter().enumerate() {
        // Equal factors would cancel in a symmetric table.
        let (mut line, factor) = (block.row_mut(i % k), ((i + PROBES / 4) as f32).sqrt());
        line.scaled_add(factor, &sample.cells.row(probe));
        line.scaled_add(-factor, centre);
    }
    // Rows that differ from a mostly equal table may be too few for any probe.
    let longest = (0..weights.len())
        .filter(|&i| weights[i] > 0.0)
        .max_by(|&a, &b| sample.norms[a].total_cmp(&sample.norms[b]));
    if let Some(longest) =
        longest.filter(|&i| sample.norms[i] > 0.0 && sample.norms[probes[probes.len() - 1]] == 0.0)
    {
        block.row_mut(0).assign(&sample.cells.row(longest));
    }
    normalise(&mut block);
    if let Some(earlier) = earlier {
        let shared = earlier.nrows().min(k);
        block
            .slice_mut(s![..shared, ..])
            .scaled_add(2.0, &earlier.slice(s![..shared, ..]));
    }
    block
}

/// Subspace iteration: about the leading variances, and their directions, not yet orthonormal.
fn leading(
    sample: &Sample,
    shares: &[f32],
    centre: &Array1<f32>,
    start: Array2<f32>,
) -> Result<(Vec<f32>, Array2<f32>)> {
    let d = centre.len();
    let matrix = (d <= FEW_COLUMNS && d <= shares.len()).then(|| {
        let (cells, shares) = (
            Dense::new(sample.cells.view()),
            shares.iter().copied().map(f64::from),
        );
        let frame = Frame {
            centre: centre.mapv(f64::from),
            gain: Array1::ones(d),
        };
        cells.scatter(sample.exec, &frame, &shares.collect::<Vec<_>>())
    });
    let matrix = matrix
        .transpose()?
        .map(|moments| moments.second.mapv(|x| x as f32));
    let times = |block: &Array2<f32>| match &matrix {
        Some(matrix) => Ok(matmul(block.view(), matrix.view())),
        None => {
            let mut along = sample.project(block.view())?;
            for (j, mean) in block.dot(centre).into_iter().enumerate() {
                update(row_mut(&mut along, j), shares, |x, share| {
                    (x - mean) * share
                });
            }
            sample.combine(along.view())
        }
    };
    let mut block = orthonormal(start);
    if block.is_empty() {
        return Ok((Vec::new(), block));
    }
    let (mut image, mut top) = (times(&block)?, 0.0);
    for step in 1..if block.nrows() == d { 1 } else { ITERATIONS.0 } {
        let variances = || (0..block.nrows()).map(|j| dot(row(&block, j), row(&image, j)));
        // A spike a little above a flat spectrum is still growing when others have long settled.
        let last = std::mem::replace(&mut top, variances().fold(0.0, f32::max));
        let is_flat = variances().all(|variance| FLAT * variance > top);
        if matrix.is_none() && step >= ITERATIONS.1 && !(is_flat && top > SETTLED * last) {
            break;
        }
        // Shifting by half the least variance makes such a spike outgrow the rest faster.
        let shift = variances().fold(f32::INFINITY, f32::min) / 2.0;
        image.scaled_add(-shift, &block);
        block = orthonormal(image);
        if block.is_empty() {
            return Ok((Vec::new(), block));
        }
        image = times(&block)?;
    }
    // The principal axes within the span (Rayleigh and Ritz).
    let axes = eigen(&matmul(block.view(), image.t()))?.1;
    let image = matmul(axes.view(), image.view());
    let variances = (0..image.nrows()).map(|j| dot(row(&image, j), row(&image, j)).sqrt());
    let variances = variances.collect();
    Ok((
        variances,
        if matrix.is_some() {
            matmul(axes.view(), block.view())
        } else {
            image
        },
    ))
}

pub fn normalise(lines: &mut Array2<f32>) {
    for j in 0..lines.nrows() {
        let line = row_mut(lines, j);
        let factor = dot(line, line).max(f32::MIN_POSITIVE).sqrt().recip();
        line.iter_mut().for_each(|x| *x *= factor);
    }
}

/// Orthonormal rows with the same span, in their order. Dependent rows are left out. A QR
/// factorisation from the library would cost more than the rest of a look at a small table.
fn orthonormal(mut block: Array2<f32>) -> Array2<f32> {
    let (mut kept, d) = (0, block.ncols());
    for i in 0..block.nrows() {
        let cells = block.as_slice_mut().expect("row-major");
        cells.copy_within(i * d..(i + 1) * d, kept * d);
        let (done, line) = cells[..(kept + 1) * d].split_at_mut(kept * d);
        // Rows are scaled first, since their squares may underflow.
        let largest = line.iter().fold(0, |most, x| x.abs().to_bits().max(most));
        let factor = f32::from_bits(largest).max(f32::MIN_POSITIVE).recip();
        change(line, |x| x * factor);
        let before = dot(line, line);
        let mut after = before;
        // Once more if the first sweep cancelled much.
        for _ in 0..2 {
            let last = after;
            for other in done.chunks_exact(d) {
                let along = dot(line, other);
                update(line, other, |x, y| x - along * y);
            }
            after = dot(line, line);
            if after > CANCELLED * last {
                break;
            }
        }
        if after > DEPENDENT * before && after.is_normal() {
            let factor = after.sqrt().recip();
            change(line, |x| x * factor);
            kept += 1;
        }
    }
    block.slice_move(s![..kept, ..])
}
