//! How a group's cells sit among the body's, column by column. Real columns have floors, grids and
//! common values, which a native group respects and noise or an offset does not.

use super::super::constants::LARGEST_STEP;
use super::super::lanes::{ln, map, row, sums, vectorised};
use super::super::propose::largest;
use super::super::sample::{Sample, evenly};

/// Everything here is read from a few rows, at evenly spaced ranks of length. Cost.
const MEMBERS: (usize, usize) = (8, 32);
const BODY_ROWS: (usize, usize) = (64, 256);
/// The columns whose skewness is read.
const LEANING_COLUMNS: usize = 16;
/// A group is stuck if this share of it is within this part of the body's usual deviation.
pub const STUCK: (f32, f32) = (0.75, 0.1);
/// Ties that luck makes: a half, and this share of the columns.
const LUCKY_TIES: (f32, f32) = (0.5, 0.03);
/// No column's squared offset counts for more standard errors than this.
const MOST_MOVED: f32 = 100.0;

/// Some rows of a group and of its body.
pub struct Picked {
    pub members: Vec<usize>,
    pub body: Vec<usize>,
}

/// One column that carries a group's offset.
pub struct Carrier {
    /// The root of the share of the body whose cell also occurs in the group.
    pub ties: f32,
    /// The offset, in the body's usual deviations.
    pub distance: f32,
    pub is_stuck: bool,
    /// Whether the body's spread is that of a minority of its cells, which could be corrupted.
    pub rests_on_few: bool,
}

/// Averages over the columns.
pub struct Support {
    /// The logarithm of how much oftener the body's cells than the group's recur in the body.
    pub off_grid: f32,
    /// The logarithm of the squared offset over its standard error's, without the largest.
    pub moved: f32,
}

impl Picked {
    /// `members` has a bit for each row in the group.
    pub fn new(order: &[usize], members: &[u64]) -> Self {
        let is_member = |&&i: &&usize| members[i / 64] >> (i % 64) & 1 == 1;
        let (mut own, body): (Vec<usize>, Vec<usize>) = order.iter().partition(is_member);
        if own.is_empty() {
            // Light rows have no rank.
            own = (0..64 * members.len()).filter(|i| is_member(&i)).collect();
        }
        Self {
            members: evenly(&own, MEMBERS.1).collect(),
            body: evenly(if body.is_empty() { order } else { &body }, BODY_ROWS.1).collect(),
        }
    }

    /// The group's cells in one column, and the body's.
    pub fn cells(&self, sample: &Sample, column: usize) -> [Vec<f32>; 2] {
        let cells = sample.cells.column(column);
        [&self.members, &self.body].map(|rows| rows.iter().map(|&i| cells[i]).collect())
    }

    pub fn carrier(&self, sample: &Sample, column: usize, offset: f32) -> Carrier {
        let [mut own, mut body] = self.cells(sample, column);
        let (value, level) = (median(&mut own), median(&mut body));
        // Beside a constant body, the group itself makes a flag.
        let jump = if sample.may_jump(column) {
            (value - level).abs()
        } else {
            0.0
        };
        let usual = usual_deviation(&body, level)
            .unwrap_or(jump)
            .max(f32::MIN_POSITIVE);
        let tied = |x: f32| sums(&body, &body, |z, _| [f32::from(z == x)])[0];
        let ties: f32 = evenly(&own, MEMBERS.0).map(tied).sum();
        Carrier {
            ties: (ties / (own.len().min(MEMBERS.0) * body.len()) as f32).sqrt(),
            distance: offset.abs() / usual,
            rests_on_few: (1..body.len() / 2).contains(&(body.len() - tied(level) as usize)),
            is_stuck: own.len() > 2 && is_stuck(&own, value, usual),
        }
    }

    /// The body's skewness towards the group, up to 1, averaged as the offset's squares are.
    pub fn lean(&self, sample: &Sample, offset: &[f32]) -> f32 {
        let (squares, mut total) = (map(offset, offset, |x, _| x * x), [0.0, f32::MIN_POSITIVE]);
        let mut body = vec![0.0; self.body.len()];
        for j in largest(&squares, LEANING_COLUMNS) {
            let cells = sample.cells.column(j);
            body.iter_mut()
                .zip(&self.body)
                .for_each(|(z, &i)| *z = cells[i]);
            let (count, unit) = (body.len() as f32, offset[j].recip());
            let mean = body.iter().sum::<f32>() / count;
            let [second, third] = sums(&body, &body, |z, _| {
                let z = (z - mean) * unit;
                [z * z / count, z * z * z / count]
            });
            let skew = third / second / second.sqrt();
            total[0] += squares[j]
                * if skew.is_nan() {
                    0.0
                } else {
                    skew.clamp(-1.0, 1.0)
                };
            total[1] += squares[j];
        }
        total[0] / total[1]
    }

    /// `chance` is the variance of the offset between random rows, over that of one row.
    pub fn support(
        &self,
        sample: &Sample,
        columns: &[usize],
        body_mean: &[f32],
        offset: &[f32],
        chance: f32,
    ) -> Support {
        let cells_of = |i: usize| row(&sample.cells, i);
        let members: Vec<_> = evenly(&self.members, MEMBERS.0).map(cells_of).collect();
        let height = self.body.len().min(BODY_ROWS.0);
        // NaN pads a short column, since it equals nothing and bounds nothing.
        let mut body = vec![[f32::NAN; BODY_ROWS.0]; columns.len()];
        for (i, z) in evenly(&self.body, height).map(cells_of).enumerate() {
            body.iter_mut()
                .zip(columns)
                .for_each(|(cells, &j)| cells[i] = z[j]);
        }
        let (mut totals, mut most_moved) = ([0.0; 3], 0.0f32);
        vectorised(
            #[inline(always)]
            || {
                for (cells, &j) in body.iter().zip(columns) {
                    let (mut ties, mut own_ties) = (0, 0);
                    let probes = evenly(&cells[..height], MEMBERS.0);
                    let probed = probes.len();
                    for x in probes {
                        ties += usize::from(count(cells, |z| z == x) > 1);
                    }
                    for own in &members {
                        own_ties += usize::from(count(cells, |z| z == own[j]) > 0);
                    }
                    let squares = |z: f32, _| [(z - body_mean[j]).powi(2)];
                    let variance =
                        sums(&cells[..height], &cells[..height], squares)[0] / height as f32;
                    let noise = chance * (variance + (sample.steps[j] / LARGEST_STEP).powi(2));
                    let terms = [
                        ties as f32 / probed as f32,
                        own_ties as f32 / members.len() as f32,
                        ln((1.0 + offset[j].powi(2) / noise.max(f32::MIN_POSITIVE))
                            .min(MOST_MOVED)),
                    ];
                    most_moved = most_moved.max(terms[2]);
                    totals.iter_mut().zip(terms).for_each(|(sum, x)| *sum += x);
                }
            },
        );
        let count = columns.len().max(1) as f32;
        let luck = LUCKY_TIES.0 + LUCKY_TIES.1 * count;
        let [ties, own_ties, moved] = totals;
        Support {
            off_grid: ln((ties + luck) / (own_ties + luck)),
            moved: (moved - most_moved) / (count - 1.0).max(1.0),
        }
    }
}

pub fn median(cells: &mut [f32]) -> f32 {
    *cells
        .select_nth_unstable_by(cells.len() / 2, f32::total_cmp)
        .1
}

/// Deviations weighted by themselves, so that a flag's is its jump however rare it is. `None` if
/// all cells are at `level`.
pub fn usual_deviation(cells: &[f32], level: f32) -> Option<f32> {
    let [first, second] = sums(cells, cells, |z, _| {
        [(z - level).abs(), (z - level).powi(2)]
    });
    (first > 0.0).then(|| second / first)
}

pub fn is_stuck(cells: &[f32], value: f32, usual: f32) -> bool {
    let alike = cells
        .iter()
        .filter(|&&x| (x - value).abs() < STUCK.1 * usual);
    alike.count() as f32 >= STUCK.0 * cells.len() as f32
}

#[inline(always)]
fn count(cells: &[f32; BODY_ROWS.0], holds: impl Fn(f32) -> bool) -> u32 {
    let mut count = 0;
    for &z in cells {
        count += u32::from(holds(z));
    }
    count
}
