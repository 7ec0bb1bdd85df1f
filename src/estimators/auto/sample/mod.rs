//! The table on which the search runs: all rows or a sample, in single precision, with the
//! trusted rows below them and very many columns folded into fewer.

mod columns;
mod projection;

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::constants::{
    APART, FOLDED_COLUMNS, GROSS, LARGEST_STEP, LONG_TAIL, NATS, ROWS_PER_COLUMN, SAMPLE_CELLS,
    SAMPLE_ROWS, UNIT_RATIO,
};
use super::lanes::{dot, row, row_mut, update, vectorised};
use super::task::Task;
use crate::error::Result;
use crate::estimators::frame::{Located, locate};
use crate::exec::Exec;
use crate::linalg::dense::add_product;
use crate::memory::Reserve;
use crate::rows::{Dense, Frame, Rows, output};
use columns::{Columns, describe};
pub use projection::{Projection, Whitened, normalise, squared_lengths};

/// A product with the sample is shared between threads in parts of about this many cells.
const TASK_CELLS: usize = 1 << 17;
/// However uneven their weights, so many rows count as that many.
const ROWS_FOR_A_LOOK: usize = 5;
/// A long table affords a sample of one row in so many. Cost.
const SAMPLED_SHARE: usize = 32;
/// A sample that has misled grows by the first factor, up to the second times `SAMPLE_CELLS`.
const GROWTH: (usize, usize) = (8, 64);
/// Each row of the sample also has about so many numbers of scratch.
const SCRATCH_COLUMNS: usize = 64;
/// A cell this share of a column's unit from its centre is at the centre. Precision.
const ROUNDING: f32 = 1e-6;

pub struct Sample<'a> {
    pub exec: &'a Exec,
    /// The frame in which the rows were gathered.
    pub frame: Frame,
    /// As in `Columns`.
    pub shared: bool,
    unit: f32,
    tied: bool,
    /// The table's positions of the first rows of `cells`, and whether they are all of its rows.
    pub rows: Vec<usize>,
    pub whole: bool,
    /// The rows of `cells` that the user trusts. They have no weight.
    pub trusted: Range<usize>,
    /// A row that has lost all its weight is zero.
    pub cells: Array2<f32>,
    /// In units of one row.
    pub weights: Vec<f32>,
    /// What the weight of the whole table, non-finite rows included, comes to in those units.
    pub total: f32,
    /// The rows that were too far out to be searched.
    pub gross: Vec<usize>,
    /// Per column, what `cells` have been multiplied by since they were gathered.
    pub scale: Array1<f32>,
    /// The columns that vary, without their copies, and their number.
    pub distinct: Vec<usize>,
    pub dimension: usize,
    /// Per column, the size of a natural jump, as from 0 to 1 in a flag. Zero if it is smooth.
    pub steps: Vec<f32>,
    /// The longest of them.
    pub largest_step: f32,
    /// Per column, the weighted means of the first four powers.
    pub powers: [Vec<f32>; 4],
    /// Per row, its squared length.
    pub norms: Vec<f32>,
    /// Per column, one over the root of its number of copies, so that together they count once.
    shares: Vec<f32>,
    jumping: Vec<usize>,
}

/// More columns take more rows to tell a direction, and a long table can afford more.
pub fn usual_size(task: &Task) -> usize {
    let (n, d) = (task.prior.count, task.table.shape().1);
    let wanted = (ROWS_PER_COLUMN * d).max(n / SAMPLED_SHARE);
    let size = wanted
        .min(SAMPLE_CELLS / d)
        .clamp(SAMPLE_ROWS.0, SAMPLE_ROWS.1);
    if 2 * n <= 3 * size { n } else { size }
}

/// The size to try when a sample has misled, if there are more rows and room for them.
pub fn larger_size(task: &Task, size: usize) -> Option<usize> {
    let cells = GROWTH.0 * size * task.table.shape().1.clamp(SCRATCH_COLUMNS, FOLDED_COLUMNS);
    (size < task.prior.count && cells <= GROWTH.1 * SAMPLE_CELLS).then_some(GROWTH.0 * size)
}

impl<'a> Sample<'a> {
    pub fn draw(task: &Task<'a>, size: usize) -> Result<Self> {
        let (exec, table, prior, seed) = (task.exec, task.table, &task.prior, task.seed);
        let _room =
            Reserve::of::<f32>(size * (table.shape().1.min(FOLDED_COLUMNS) + SCRATCH_COLUMNS))?;
        let whole = size >= prior.count;
        let (rows, weights) = prior.sample(size, seed.rotate_left(32));
        let mut weights: Vec<_> = weights.into_iter().map(|w| w as f32).collect();
        // Uneven weights are worth fewer rows (Kish's effective number), though enough for a look.
        let sum: f32 = weights.iter().sum();
        let unit =
            (sum / dot(&weights, &weights)).max(rows.len().min(ROWS_FOR_A_LOOK) as f32 / sum);
        weights.iter_mut().for_each(|w| *w *= unit);
        let mass: f32 = weights.iter().sum();
        let total = mass * (prior.total / prior.usable) as f32;

        let width = table.shape().1.min(FOLDED_COLUMNS);
        let gather = |columns: &mut Columns| {
            if let Some(reference) = task.reference {
                make_room(&mut columns.frame, reference.view());
            }
            if width < table.shape().1 {
                flip_signs(&mut columns.frame.gain, seed);
            }
            let cells = table.gather_folded(exec, &columns.frame, &rows, width)?;
            let is_gross =
                |&i: &usize| !(0.0..=GROSS * GROSS).contains(&dot(row(&cells, i), row(&cells, i)));
            let gross: Vec<_> = (0..rows.len()).filter(is_gross).collect();
            Ok::<_, crate::error::Error>((cells, gross))
        };
        let mut columns = describe(exec, table, prior, &rows, seed)?;
        let (mut cells, mut gross) = gather(&mut columns)?;
        if 2.0 * gross.iter().map(|&i| weights[i]).sum::<f32>() >= total - 2.0 * (total - mass) {
            // What is rare in each column is usual in a row, so whole rows must set the scale.
            let mut present = vec![false; table.shape().0];
            prior.rows().for_each(|i| present[i] = true);
            let located = locate(exec, table, &present, seed)?;
            columns = Columns {
                frame: located.frame,
                shared: true,
                unit: 1.0,
                tied: true,
                jumping: Vec::new(),
                soft_flags: Vec::new(),
            };
            (cells, gross) = gather(&mut columns)?;
        }
        if let Some(reference) = task.reference {
            let all: Vec<_> = (0..reference.nrows()).collect();
            let trusted =
                Dense::new(reference.view()).gather_folded(exec, &columns.frame, &all, width)?;
            let within_range = |z: f32| {
                if z.abs() < GROSS {
                    z
                } else {
                    GROSS.copysign(z)
                }
            };
            cells
                .append(Axis(0), trusted.mapv(within_range).view())
                .expect("equal widths");
            weights.resize(cells.nrows(), 0.0);
        }

        for &(j, jump) in &columns.soft_flags {
            let jump = (jump * columns.frame.gain[j]) as f32;
            cells
                .column_mut(j)
                .mapv_inplace(|z| (z / jump).round() * jump);
        }

        let mut sample = Self {
            exec,
            frame: columns.frame,
            shared: columns.shared,
            unit: columns.unit,
            tied: columns.tied,
            trusted: rows.len()..cells.nrows(),
            rows,
            whole,
            cells,
            weights,
            total,
            gross: Vec::new(),
            scale: Array1::ones(width),
            distinct: Vec::new(),
            dimension: width,
            largest_step: 0.0,
            steps: Vec::new(),
            powers: Default::default(),
            norms: Vec::new(),
            shares: vec![1.0; width],
            jumping: columns.jumping.iter().map(|j| j % width).collect(),
        };
        sample.remove(gross.iter().map(|&i| (i, 1.0)));
        sample.gross = gross;
        sample.count_copies_once();
        Ok(sample)
    }

    pub fn mass(&self) -> f32 {
        super::lanes::sums(&self.weights, &self.weights, |w, _| [w])[0]
    }

    /// Whether a jump in this column could be natural.
    pub fn may_jump(&self, column: usize) -> bool {
        !self.jumping.contains(&column)
    }

    pub fn is_folded(&self) -> bool {
        self.scale.len() < self.frame.gain.len()
    }

    /// Where the user's zero lies in a column, unless the column is a sum of several.
    pub fn zero(&self, j: usize) -> Option<f32> {
        let zero = || (-self.frame.centre[j] * self.frame.gain[j]) as f32 * self.scale[j];
        (!self.is_folded()).then(zero)
    }

    /// The robust spread that a column in a unit of its own was first given.
    pub fn first_unit(&self, j: usize) -> f32 {
        self.unit * self.scale[j]
    }

    pub fn variance(&self, j: usize) -> f32 {
        (self.powers[1][j] - self.powers[0][j].powi(2)).max(0.0)
    }

    /// A column's skewness and kurtosis.
    pub fn shape(&self, j: usize) -> (f64, f64) {
        let [mean, second, third, fourth] = [0, 1, 2, 3].map(|k| f64::from(self.powers[k][j]));
        let variance = second - mean * mean;
        let skew =
            (third - 3.0 * mean * second + 2.0 * mean.powi(3)) / (variance * variance.sqrt());
        let kurtosis = (fourth - 4.0 * mean * third + 6.0 * mean * mean * second
            - 3.0 * mean.powi(4))
            / (variance * variance);
        (skew, kurtosis)
    }

    /// The trusted rows' mean squared distance from their mean.
    pub fn trusted_variance(&self) -> f64 {
        let trusted = self.cells.slice(s![self.trusted.clone(), ..]);
        let columns = trusted.columns().into_iter();
        columns
            .map(|cells| super::spread::deviation(cells.into_iter().copied()).powi(2))
            .sum()
    }

    /// A point of the frame in which the rows were gathered, as a row of `cells`.
    pub fn folded(&self, point: Array1<f64>) -> Array1<f32> {
        let mut folded = Array1::zeros(self.scale.len());
        for part in point.axis_chunks_iter(Axis(0), self.scale.len()) {
            folded
                .iter_mut()
                .zip(part)
                .for_each(|(sum, &x)| *sum += x as f32);
        }
        folded * &self.scale
    }

    /// Whether the mean of the trusted rows is farther from that of the kept rows than chance allows
    /// (Laurent and Massart's bound for Gaussian rows).
    pub fn disagrees(&self, view: Option<&Projection>) -> bool {
        if self.trusted.is_empty() {
            return false;
        }
        let ([means, squares, ..], count) = (&self.powers, self.trusted.len() as f32);
        let trace = super::lanes::sums(means, squares, |mean, square| {
            [(square - mean * mean).max(0.0)]
        })[0]
            + self.largest_step.powi(2);
        // One cell from a long tail is no disagreement.
        let offset = |j: usize| {
            let reach = NATS
                * (squares[j] - means[j].powi(2))
                    .max(trace / means.len() as f32)
                    .sqrt()
                    .max(f32::MIN_POSITIVE);
            self.trusted
                .clone()
                .map(|i| (row(&self.cells, i)[j] - means[j]).clamp(-reach, reach))
                .sum::<f32>()
                / count
        };
        let squared: f32 = (0..means.len()).map(|j| offset(j).powi(2)).sum();
        let top = view.map_or(0.0, Projection::top_variance).min(trace);
        let bound = trace + 2.0 * (NATS * top * trace).sqrt() + 2.0 * NATS * top;
        squared > bound * (1.0 / count + 1.0 / self.mass())
            || (trace == 0.0 && self.trusted.clone().any(|i| self.norms[i] > 0.0))
    }

    /// The squared length that so many rows with weight pass, or else the median one.
    pub fn longest(&self, passed_by: usize) -> f32 {
        let rows = self
            .norms
            .iter()
            .zip(&self.weights)
            .filter(|&(_, &w)| w > 0.0);
        let mut norms: Vec<_> = rows.map(|(&norm, _)| norm).collect();
        let rank = passed_by.min(norms.len() / 2);
        *norms.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1
    }

    /// The frame in which the table's rows look as the sample's did when it had this `scale`.
    pub fn scaled_frame(&self, scale: &Array1<f32>) -> Frame {
        let gains = self.frame.gain.iter().zip(scale.iter().cycle());
        Frame {
            centre: self.frame.centre.clone(),
            gain: gains
                .map(|(gain, &scale)| gain * f64::from(scale))
                .collect(),
        }
    }

    /// A frame in the user's units, in which no column is wider than it is in the sample.
    pub fn plain_frame(&self) -> Located {
        let Frame { centre, gain } = self.scaled_frame(&self.scale);
        Located::new(
            centre,
            gain.fold(f64::INFINITY, |least, gain| least.min(gain.abs())),
        )
    }

    /// Takes the given share of its weight from each row.
    pub fn remove(&mut self, losses: impl Iterator<Item = (usize, f32)>) {
        for (i, loss) in losses.filter(|&(i, _)| i < self.trusted.start) {
            self.weights[i] *= 1.0 - loss;
            if self.weights[i] == 0.0 {
                row_mut(&mut self.cells, i).fill(0.0);
            }
        }
    }

    /// Describes the rows that are left. Columns in different units get a variance of 1 among
    /// them, unless that would make a rare jump large.
    pub fn refresh(&mut self) {
        self.describe_columns();
        if !self.shared {
            let length = (self.dimension.max(1) as f32).sqrt();
            let factor = |j: usize| {
                let unit = self.variance(j).sqrt().max(self.steps[j] / LARGEST_STEP);
                if unit * GROSS * GROSS > 1.0 {
                    self.shares[j] / unit / length
                } else {
                    1.0
                }
            };
            self.rescale(&(0..self.scale.len()).map(factor).collect::<Vec<_>>());
        } else if !self.is_folded() {
            self.narrow_long_tails();
        }
        let steps = self.steps.iter().zip(&self.shares);
        self.largest_step = steps.fold(0.0, |most, (step, share)| most.max(step / share));
        let rows = self
            .cells
            .as_slice()
            .expect("row-major")
            .chunks_exact(self.scale.len());
        self.norms = rows.map(|z| dot(z, z)).collect();
    }

    /// A column that is far wider than the others only by its long tail would hide all that happens
    /// in them, so it leaves the shared unit.
    fn narrow_long_tails(&mut self) {
        let mut variances: Vec<_> = self.distinct.iter().map(|&j| self.variance(j)).collect();
        if variances.len() < 2 {
            return;
        }
        let rank = (LONG_TAIL.most_columns * (variances.len() - 1) as f32) as usize;
        let usual = *variances.select_nth_unstable_by(rank, f32::total_cmp).1;
        let factor = |j: usize| {
            let wider = (self.variance(j) / usual).sqrt();
            let is_long = || {
                let (skew, kurtosis) = self.shape(j);
                kurtosis - skew * skew - 1.0 > LONG_TAIL.excess
            };
            let is_too_wide = wider.is_finite() && wider > LONG_TAIL.wider;
            match is_too_wide && self.steps[j] == 0.0 && is_long() {
                true => wider.recip(),
                false => 1.0,
            }
        };
        let factors: Vec<_> = (0..self.scale.len()).map(factor).collect();
        if factors.iter().any(|&factor| factor < 1.0) {
            self.rescale(&factors);
        }
    }

    /// Whether a column has a unit of its own in the search.
    pub fn has_own_unit(&self, j: usize) -> bool {
        !self.shared || self.scale[j] < self.shares[j]
    }

    fn describe_columns(&mut self) {
        let (d, mass) = (self.scale.len(), self.mass());
        let mut sums: [_; 6] = std::array::from_fn(|_| vec![0.0f32; d]);
        let rows = self.cells.as_slice().expect("row-major").chunks_exact(d);
        let floors = self.scale.mapv(|scale| scale * self.unit / 2.0);
        let floors = &floors.as_slice().expect("contiguous")[..if self.tied { d } else { 0 }];
        let [first, second, third, fourth, moved, inverse] = &mut sums;
        vectorised(
            #[inline(always)]
            || {
                for (z, &w) in rows.zip(&self.weights).filter(|&(_, &w)| w > 0.0) {
                    add_powers(z, w / mass, [first, second, third, fourth]);
                    let counts = moved.iter_mut().zip(inverse.iter_mut());
                    for ((moved, inverse), (z, &least)) in counts.zip(z.iter().zip(floors)) {
                        let w = if z.abs() > ROUNDING * least { w } else { 0.0 };
                        *moved += w;
                        *inverse += w / if z.abs() > least { z.abs() } else { least };
                    }
                }
            },
        );
        // The harmonic mean of the jumps, which wild cells cannot inflate, as far as cells are tied.
        let step = |(moved, inverse): (&f32, &f32)| {
            let tied = ((mass - moved - 1.0) / mass).max(0.0);
            if *moved > 0.0 {
                tied * moved / inverse
            } else {
                0.0
            }
        };
        self.steps = moved.iter().zip(&*inverse).map(step).collect();
        // Copies of a stuck value inflate that mean, and not the column's unit.
        let most = self.unit
            * if self.shared {
                UNIT_RATIO.0 as f32
            } else {
                2.0
            };
        for (step, scale) in self.steps.iter_mut().zip(&self.scale) {
            *step = step.min(most * scale);
        }
        self.jumping.iter().for_each(|&j| self.steps[j] = 0.0);
        let [first, second, third, fourth, ..] = sums;
        self.powers = [first, second, third, fourth];
    }

    fn rescale(&mut self, factors: &[f32]) {
        for i in 0..self.cells.nrows() {
            update(row_mut(&mut self.cells, i), factors, |z, factor| z * factor);
        }
        self.scale *= &ndarray::aview1(factors);
        update(&mut self.steps, factors, |step, factor| step * factor);
        for (power, means) in (1..).zip(&mut self.powers) {
            means.iter_mut().zip(factors).for_each(|(mean, factor)| {
                *mean = (f64::from(*mean) * f64::from(*factor).powi(power)) as f32
            });
        }
    }

    fn count_copies_once(&mut self) {
        let d = self.scale.len();
        let mut hashes = vec![0u32; d];
        let rows = self.cells.as_slice().expect("row-major").chunks_exact(d);
        vectorised(
            #[inline(always)]
            || {
                for z in rows.take(self.trusted.start) {
                    for (hash, z) in hashes.iter_mut().zip(z) {
                        *hash =
                            (hash.rotate_left(13) ^ (z + 0.0).to_bits()).wrapping_mul(0x9e37_79b9);
                    }
                }
            },
        );
        // A constant column is all zeros, and so is its hash.
        let key = |j: usize| u64::from(hashes[j]) << 32 | j as u64;
        let mut keys: Vec<_> = (0..d).filter(|&j| hashes[j] != 0).map(key).collect();
        keys.sort_unstable();
        let copies = || keys.chunk_by(|a, b| a >> 32 == b >> 32);
        self.distinct = copies().map(|copies| copies[0] as u32 as usize).collect();
        self.distinct.sort_unstable();
        self.dimension = self.distinct.len();
        if self.dimension < keys.len() {
            for copies in copies() {
                let share = (copies.len() as f32).sqrt().recip();
                copies
                    .iter()
                    .for_each(|&key| self.shares[key as u32 as usize] = share);
            }
            self.rescale(&self.shares.clone());
        }
    }

    /// The spread along `direction` that a natural jump in one column explains.
    pub fn resolution(&self, direction: &[f32]) -> f32 {
        if !self.tied {
            return 0.0;
        }
        // Non-negative floats rank as their bits do, and a maximum of integers vectorises.
        let bits = (0..direction.len()).map(|j| {
            (direction[j] * self.steps[j] / self.shares[j].powi(2))
                .abs()
                .to_bits()
        });
        f32::from_bits(vectorised(
            #[inline(always)]
            || bits.max().unwrap_or(0),
        ))
    }

    /// `k x m`: each row along each of `k` directions.
    pub fn project(&self, directions: ArrayView2<f32>) -> Result<Array2<f32>> {
        self.times(directions, self.cells.t())
    }

    /// `k x d`: a combination of the rows for each of `k` lines of coefficients.
    pub fn combine(&self, coefficients: ArrayView2<f32>) -> Result<Array2<f32>> {
        self.times(coefficients, self.cells.view())
    }

    fn times(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<Array2<f32>> {
        let mut product = output::zeros((a.nrows(), b.ncols()))?;
        let width = (TASK_CELLS / b.nrows()).next_multiple_of(64).max(64);
        let width = if b.len() < 4 * TASK_CELLS {
            b.ncols()
        } else {
            width
        };
        self.exec
            .for_each(product.axis_chunks_iter_mut(Axis(1), width), |i, part| {
                let columns = i * width..i * width + part.ncols();
                add_product(part, 1.0, a, b.slice(s![.., columns]));
            })?;
        Ok(product)
    }
}

#[inline(always)]
fn add_powers(z: &[f32], w: f32, [first, second, third, fourth]: [&mut [f32]; 4]) {
    let sums = first.iter_mut().zip(second).zip(third).zip(fourth);
    for ((((first, second), third), fourth), &z) in sums.zip(z) {
        *first += w * z;
        *second += w * z * z;
        *third += w * z * z * z;
        *fourth += w * z * z * z * z;
    }
}

/// Lowers the gain of columns in which rows like the trusted ones would be too far out to be searched.
fn make_room(frame: &mut Frame, reference: ArrayView2<f64>) {
    for trusted in reference.rows() {
        ndarray::azip!((gain in &mut frame.gain, centre in &frame.centre, x in trusted) {
            *gain = gain.min(APART / (x - centre).abs()).max(f64::MIN_POSITIVE)
        });
    }
}

/// Up to `count` of `items`, evenly spaced.
#[inline(always)]
pub fn evenly<T: Copy>(items: &[T], count: usize) -> impl ExactSizeIterator<Item = T> {
    let (count, total) = (count.min(items.len()) as u32, items.len() as u32);
    (0..count).map(move |k| items[((2 * k + 1) * total / (2 * count)) as usize])
}

/// With random signs, sums of columns keep all distances in expectation (a count sketch).
fn flip_signs(gain: &mut Array1<f64>, seed: u64) {
    use rand::{Rng, SeedableRng};
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    for gains in gain.as_slice_mut().expect("contiguous").chunks_mut(64) {
        let bits: u64 = rng.random();
        (0..)
            .zip(gains)
            .for_each(|(j, gain)| *gain = f64::from_bits(gain.to_bits() ^ (bits >> j << 63)));
    }
}
