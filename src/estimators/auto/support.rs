//! How a group's cells sit among the body's, column by column. Real columns have floors, grids and
//! common values, which a native group respects and noise or an offset does not.

use super::constants::LARGEST_STEP;
use super::lanes::{ln, row, sums, vectorised};
use super::prepare::Sample;

/// Everything here is read from a few evenly spaced rows, and `Support` from a few columns.
const MEMBERS: usize = 8;
const BODY_ROWS: usize = 64;
const CARRIER_ROWS: usize = 256;
const COLUMNS: usize = 64;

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
    /// The offset, in the body's usual deviations, and whether most of the group is within a tenth
    /// of one.
    pub distance: f32,
    pub is_stuck: bool,
    /// Whether body and group are mostly one value each, a usual deviation apart.
    pub is_flag: bool,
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
    /// The logarithm of the squared offset over its standard error's, without the largest.
    pub moved: f32,
}

/// Up to `count` of the numbers below `total`.
fn evenly(total: usize, count: usize) -> impl ExactSizeIterator<Item = usize> {
    let count = count.min(total) as u32;
    (0..count).map(move |k| (k * total as u32 / count) as usize)
}

/// The positions of `count` evenly spaced bits among those that are set.
fn evenly_set(words: &[u64], count: usize) -> Vec<usize> {
    let total: usize = words.iter().map(|word| word.count_ones() as usize).sum();
    let (mut place, mut word, mut rank) = (0, words[0], 0);
    let position = |wanted: usize| {
        while rank + word.count_ones() as usize <= wanted {
            rank += word.count_ones() as usize;
            place += 1;
            word = words[place];
        }
        while rank < wanted {
            (word, rank) = (word & (word - 1), rank + 1);
        }
        64 * place + word.trailing_zeros() as usize
    };
    evenly(total, count).map(position).collect()
}

impl<'a> Rows<'a> {
    /// `live` and `members` have a bit for each row that has weight, and for each in the group.
    pub fn new(sample: &'a Sample<'a>, live: &[u64], members: &[u64]) -> Self {
        let body: Vec<_> = live.iter().zip(members).map(|(a, b)| a & !b).collect();
        Self {
            sample,
            members: evenly_set(members, MEMBERS),
            body: evenly_set(&body, CARRIER_ROWS),
        }
    }

    pub fn carrier(&self, column: usize, offset: f32) -> Carrier {
        let cells = self.sample.cells.column(column);
        let own: Vec<_> = self.members.iter().map(|&i| cells[i]).collect();
        let mut body: Vec<_> = self.body.iter().map(|&i| cells[i]).collect();
        let middle = body.len() / 2;
        let median = *body.select_nth_unstable_by(middle, f32::total_cmp).1;
        let [first, second] = sums(&body, &body, |z, _| {
            [(z - median).abs(), (z - median).powi(2)]
        });
        let tied = own
            .iter()
            .map(|&x| body.iter().filter(|&&z| z == x).count())
            .sum::<usize>();
        // Deviations weighted by themselves, so that a flag's is its jump however rare it is.
        // Beside a constant body, the group itself makes a flag.
        let is_constant = first == 0.0 && self.sample.may_jump(column);
        let jump = own
            .iter()
            .map(|x| (x - median).abs())
            .fold(f32::MAX, f32::min);
        let usual = if is_constant {
            jump.max(self.sample.steps[column])
        } else {
            second / first
        };
        let usual = usual.max(f32::MIN_POSITIVE);
        let value = own[own.len() / 2];
        let alike = own.iter().filter(|&&x| (x - value).abs() < 0.1 * usual);
        let is_stuck = own.len() > 2 && 4 * alike.count() >= 3 * own.len();
        let is_level = 10 * body.iter().filter(|&&z| z == median).count() > 9 * body.len();
        Carrier {
            ties: (tied as f32 / (own.len() * self.body.len()).max(1) as f32).sqrt(),
            distance: offset.abs() / usual,
            is_flag: is_stuck && is_level && offset.abs() < 2.0 * usual,
            is_stuck,
        }
    }

    /// `chance` is the variance of the offset between random rows, over that of one row.
    pub fn support(&self, body_mean: &[f32], offset: &[f32], chance: f32) -> Support {
        let (sample, distinct) = (self.sample, &self.sample.distinct);
        let columns: Vec<_> = evenly(distinct.len(), COLUMNS)
            .map(|k| distinct[k])
            .collect();
        let rows = evenly(self.body.len(), BODY_ROWS).map(|k| self.body[k]);
        let (height, size) = (rows.len(), self.members.len());
        // NaN pads a short column, since it equals nothing and bounds nothing.
        let mut body = vec![[f32::NAN; BODY_ROWS]; columns.len()];
        for (i, z) in rows.map(|i| row(&sample.cells, i)).enumerate() {
            body.iter_mut()
                .zip(&columns)
                .for_each(|(cells, &j)| cells[i] = z[j]);
        }
        let members: Vec<_> = self
            .members
            .iter()
            .map(|&i| row(&sample.cells, i))
            .collect();
        let probes: Vec<_> = evenly(height, MEMBERS).collect();
        let (mut totals, mut most_moved) = ([0.0; 7], 0.0f32);
        vectorised(
            #[inline(always)]
            || {
                for (cells, &j) in body.iter().zip(&columns) {
                    let (mut ties, mut own_ties, mut own_central) = (0, 0, 0);
                    for &i in &probes {
                        ties += usize::from(count(cells, |z| z == cells[i]) > 1);
                    }
                    for own in &members {
                        own_ties += usize::from(count(cells, |z| z == own[j]) > 0);
                        own_central += usize::from(own[j] == 0.0);
                    }
                    let squares = |z: f32, _| [(z - body_mean[j]).powi(2)];
                    let variance =
                        sums(&cells[..height], &cells[..height], squares)[0] / height as f32;
                    let (place, deviation) = (body_mean[j] + offset[j], variance.sqrt());
                    let beyond = count(cells, |z| z <= place + 0.02 * deviation) == 0
                        || count(cells, |z| z >= place - 0.02 * deviation) == 0;
                    let noise = chance * (variance + (sample.steps[j] / LARGEST_STEP).powi(2));
                    let terms = [
                        ties as f32 / probes.len() as f32,
                        own_ties as f32 / size as f32,
                        count(cells, |z| z == 0.0) as f32 / height as f32,
                        own_central as f32 / size as f32,
                        f32::from(beyond && count(cells, |z| z == cells[0]) < height as u32),
                        f32::from(beyond && offset[j].abs() < 1.7 * deviation),
                        ln((1.0 + offset[j].powi(2) / noise.max(f32::MIN_POSITIVE)).min(100.0)),
                    ];
                    most_moved = most_moved.max(terms[6]);
                    totals.iter_mut().zip(terms).for_each(|(sum, x)| *sum += x);
                }
            },
        );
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
            moved: (totals[6] - most_moved) / (count - 1.0).max(1.0),
        }
    }
}

#[inline(always)]
fn count(cells: &[f32; BODY_ROWS], holds: impl Fn(f32) -> bool) -> u32 {
    let mut count = 0;
    for &z in cells {
        count += u32::from(holds(z));
    }
    count
}
