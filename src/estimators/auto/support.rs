//! How a group's cells sit among the body's, column by column. Real columns have floors, grids and
//! common values, which a native group respects and noise or an offset does not.

use super::constants::LARGEST_STEP;
use super::lanes::{ln, row, vectorised};
use super::prepare::Sample;

/// Everything here is read from a few evenly spaced rows, and `Support` from a few columns.
const MEMBERS: usize = 8;
const BODY_ROWS: usize = 64;
const CARRIER_ROWS: usize = 256;
const COLUMNS: usize = 64;
const LANES: usize = 16;

type Lanes = [f32; LANES];

/// Some rows of a group and of its body.
pub struct Rows<'a> {
    sample: &'a Sample<'a>,
    members: Vec<usize>,
    body: Vec<usize>,
}

/// One column that carries a group's offset.
pub struct Carrier {
    /// The root of the share of the body whose cell also occurs in the group.
    pub ties: f32,
    /// The offset, in the body's usual deviations, and whether the group stays within a tenth of one.
    pub distance: f32,
    pub is_stuck: bool,
}

/// Averages over the columns.
pub struct Support {
    /// The logarithm of how much oftener the body's cells than the group's recur in the body,
    pub off_grid: f32,
    /// and are their column's median.
    pub off_centre: f32,
    /// The share in which the group's mean is beyond the body's range, and in which it is although
    /// Gaussian cells would reach it.
    pub outside: f32,
    pub outside_near: f32,
    /// The logarithm of the squared offset over its standard error's.
    pub moved: f32,
}

fn evenly<T: Copy>(all: &[T], count: usize) -> impl ExactSizeIterator<Item = T> + Clone {
    let count = count.min(all.len());
    (0..count).map(move |k| all[k * all.len() / count])
}

impl<'a> Rows<'a> {
    /// `own` are the group's weights.
    pub fn new(sample: &'a Sample<'a>, own: &[f32]) -> Self {
        let (mut members, mut body) = (Vec::new(), Vec::new());
        for (i, (&own, &w)) in own.iter().zip(&sample.weights).enumerate() {
            if w > 0.0 {
                if own > 0.0 { &mut members } else { &mut body }.push(i);
            }
        }
        Self {
            sample,
            members: evenly(&members, MEMBERS).collect(),
            body: evenly(&body, CARRIER_ROWS).collect(),
        }
    }

    pub fn carrier(&self, column: usize, offset: f32) -> Carrier {
        let cells = self.sample.cells.column(column);
        let own: Vec<_> = self.members.iter().map(|&i| cells[i]).collect();
        let (mut tied, mut first, mut second) = (0, 0.0, 0.0);
        for z in self.body.iter().map(|&i| cells[i]) {
            tied += own.iter().filter(|&&x| x == z).count();
            (first, second) = (first + z.abs(), second + z * z);
        }
        // Deviations weighted by themselves, so that a flag's is its jump however rare it is.
        let step = self.sample.steps[column];
        let usual = match first > 1e-6 * step && second > 0.0 {
            true => second / first,
            false => step.max(f32::MIN_POSITIVE),
        };
        let middle = own[own.len() / 2];
        let alike = own.iter().filter(|&&x| (x - middle).abs() < 0.1 * usual);
        Carrier {
            ties: (tied as f32 / (own.len() * self.body.len()).max(1) as f32).sqrt(),
            distance: offset.abs() / usual,
            is_stuck: own.len() > 2 && alike.count() == own.len(),
        }
    }

    /// `chance` is the variance of the offset between random rows, over that of one row.
    pub fn support(&self, body_mean: &[f32], offset: &[f32], chance: f32) -> Support {
        let columns: Vec<_> = evenly(&self.sample.distinct, COLUMNS).collect();
        let mut totals = [0.0; 7];
        for columns in columns.chunks(LANES) {
            let lanes = |values: &[f32]| {
                let mut lanes = [0.0; LANES];
                lanes.iter_mut().zip(columns).for_each(|(x, &j)| *x = values[j]);
                lanes
            };
            let cells = |i: usize| lanes(row(&self.sample.cells, i));
            let body: Vec<_> = evenly(&self.body, BODY_ROWS).map(cells).collect();
            let group: Vec<_> = self.members.iter().copied().map(cells).collect();
            let (mean, offset, step) = (lanes(body_mean), lanes(offset), lanes(&self.sample.steps));
            let [ties, own_ties, central, own_central, low, high, variance] = vectorised(
                #[inline(always)]
                || describe(&body, &group, &mean),
            );
            for j in 0..columns.len() {
                let (place, deviation) = (mean[j] + offset[j], variance[j].sqrt());
                let beyond = (low[j] - place).max(place - high[j]) > 0.02 * deviation;
                let noise = chance * (variance[j] + (step[j] / LARGEST_STEP).powi(2));
                let terms = [
                    ties[j],
                    own_ties[j],
                    central[j],
                    own_central[j],
                    f32::from(beyond && high[j] > low[j]),
                    f32::from(beyond && offset[j].abs() < 1.7 * deviation),
                    ln((1.0 + offset[j].powi(2) / noise.max(f32::MIN_POSITIVE)).min(100.0)),
                ];
                totals.iter_mut().zip(terms).for_each(|(sum, x)| *sum += x);
            }
        }
        let count = columns.len().max(1) as f32;
        let ratio = |k: usize| {
            let luck = 0.5 + 0.03 * count;
            ln((totals[k] + luck) / (totals[k + 1] + luck))
        };
        Support {
            off_grid: ratio(0),
            off_centre: ratio(2),
            outside: totals[4] / count,
            outside_near: (totals[5] / count).sqrt(),
            moved: totals[6] / count,
        }
    }
}

/// Per column: the shares of body and group that recur in the body, and that are the median; and
/// the body's least cell, greatest cell and variance.
#[inline(always)]
fn describe(body: &[Lanes], group: &[Lanes], mean: &Lanes) -> [Lanes; 7] {
    let mut found = [[0.0; LANES]; 7];
    (found[4], found[5]) = ([f32::MAX; LANES], [f32::MIN; LANES]);
    let probes: Vec<_> = evenly(body, MEMBERS).collect();
    // A probe finds itself, too.
    for (k, rows, itself) in [(0, &probes[..], 1), (1, group, 0)] {
        for z in rows {
            let mut copies = [0u32; LANES];
            for other in body {
                (0..LANES).for_each(|j| copies[j] += u32::from(other[j] == z[j]));
            }
            (0..LANES).for_each(|j| found[k][j] += f32::from(copies[j] > itself) / rows.len() as f32);
        }
    }
    for (k, rows) in [(2, body), (3, group)] {
        let share = 1.0 / rows.len() as f32;
        for z in rows {
            (0..LANES).for_each(|j| found[k][j] += if z[j] == 0.0 { share } else { 0.0 });
        }
    }
    let share = 1.0 / body.len() as f32;
    for z in body {
        for j in 0..LANES {
            found[4][j] = if z[j] < found[4][j] { z[j] } else { found[4][j] };
            found[5][j] = if z[j] > found[5][j] { z[j] } else { found[5][j] };
            found[6][j] += share * (z[j] - mean[j]).powi(2);
        }
    }
    found
}
