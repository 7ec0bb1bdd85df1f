//! The rows on one line: where a group could be cut off, and what lies on each side of a cut.

use super::constants::{FEW_ROWS, VALLEY_WIDTH};
use super::lanes::{ln, vectorised};

/// Bins widen with their distance from the median: `2^FINENESS` to each doubling.
const FINENESS: u32 = 4;
const BINS_PER_SIDE: usize = 20 << FINENESS;
/// Up to this many rows, each has a bin of its own.
const SORTED_ROWS: usize = 128;
/// The rows that place the bins.
const PILOT_ROWS: usize = 31;

#[derive(Clone, Copy)]
pub struct Bin {
    pub weight: f32,
    pub low: f32,
    pub high: f32,
}

/// The bins that have weight, in ascending order.
pub struct Histogram {
    pub bins: Vec<Bin>,
    /// For each boundary between bins, the ends included, the rows below and those above.
    sides: Vec<(Side, Side)>,
    /// Differences this small mean nothing, so they are added to the body's spread.
    resolution: f32,
}

#[derive(Clone, Copy, Default)]
pub struct Side {
    pub weight: f32,
    pub mean: f32,
    pub variance: f32,
}

/// A group at the upper end of a line, and the body below it.
#[derive(Clone, Copy)]
pub struct Cut {
    pub at: f32,
    pub size: f32,
    /// Between the two means, in the body's standard deviations.
    pub separation: f32,
    /// How empty the line is about the cut: the logarithm of the factor by which the distance
    /// from the body grows while few rows are passed. It is about 0.05 in any natural tail.
    pub valley: f32,
    /// The group's standard deviation over the body's.
    pub width: f32,
    /// How many standard deviations the body reaches away from the group: 2 if it is Gaussian.
    pub far_side: f32,
    /// The share of the body's variance that is resolution.
    pub discreteness: f32,
}

impl Histogram {
    pub fn new(values: &[f32], weights: &[f32], resolution: f32) -> Self {
        let weighted = || values.iter().zip(weights).filter(|&(_, &w)| w > 0.0);
        if values.len() <= SORTED_ROWS {
            let mut bins: Vec<_> = weighted()
                .map(|(&x, &weight)| Bin {
                    weight,
                    low: x,
                    high: x,
                })
                .collect();
            bins.sort_unstable_by(|a, b| a.low.total_cmp(&b.low));
            bins.dedup_by(|next, bin| {
                next.low == bin.low && {
                    bin.weight += next.weight;
                    true
                }
            });
            return Self::of(bins, resolution);
        }
        let (centre, unit) = pilot(values, weights);
        let mut places = vec![0u32; values.len()];
        vectorised(
            #[inline(always)]
            || {
                for (place, x) in places.iter_mut().zip(values) {
                    // The bits of a positive float rise with its logarithm.
                    let out = ((x - centre).abs() / unit + 1.0)
                        .to_bits()
                        .wrapping_sub(1f32.to_bits());
                    let out = (out >> (23 - FINENESS)).min(BINS_PER_SIDE as u32 - 1);
                    let side = BINS_PER_SIDE as u32;
                    *place = if *x > centre {
                        side + 1 + out
                    } else if *x < centre {
                        side - 1 - out
                    } else {
                        side
                    };
                }
            },
        );
        let mut bins = [Bin {
            weight: 0.0,
            low: f32::INFINITY,
            high: f32::NEG_INFINITY,
        }; 2 * BINS_PER_SIDE + 1];
        for ((&x, &w), &place) in values.iter().zip(weights).zip(&places) {
            if w > 0.0 {
                let bin = &mut bins[place as usize];
                bin.weight += w;
                bin.low = if x < bin.low { x } else { bin.low };
                bin.high = if x > bin.high { x } else { bin.high };
            }
        }
        Self::of(
            bins.into_iter().filter(|bin| bin.weight > 0.0).collect(),
            resolution,
        )
    }

    fn of(bins: Vec<Bin>, resolution: f32) -> Self {
        let mut sides = vec![<(Side, Side)>::default(); bins.len() + 1];
        for (i, j) in (0..bins.len()).zip((0..bins.len()).rev()) {
            sides[i + 1].0 = sides[i].0.with(bins[i]);
            sides[j].1 = sides[j + 1].1.with(bins[j]);
        }
        Self {
            bins,
            sides,
            resolution,
        }
    }

    /// The same rows on the opposite line.
    pub fn mirrored(&self) -> Self {
        let bin = |bin: &Bin| Bin {
            weight: bin.weight,
            low: -bin.high,
            high: -bin.low,
        };
        let side = |side: Side| Side {
            mean: -side.mean,
            ..side
        };
        Self {
            bins: self.bins.iter().rev().map(bin).collect(),
            sides: self
                .sides
                .iter()
                .rev()
                .map(|&(below, above)| (side(above), side(below)))
                .collect(),
            resolution: self.resolution,
        }
    }

    pub fn all(&self) -> Side {
        self.sides[0].1
    }

    /// The places where a group of less than `room` may end: where two Gaussians fit best
    /// (Kittler and Illingworth), where two means do (Otsu), and at the deepest valley.
    pub fn cuts(&self, room: f32) -> impl Iterator<Item = Cut> {
        let mut best = [(f32::NEG_INFINITY, 0); 3];
        let all = self.all();
        for i in (1..self.bins.len())
            .rev()
            .take_while(|&i| self.sides[i].1.weight < room)
        {
            let (body, group) = self.sides[i];
            let (share, variance) = (group.weight / all.weight, self.spread(i).powi(2));
            // A few rows are never credited with a spread of their own.
            let own =
                (group.variance * group.weight + variance) / (group.weight + 1.0) + 0.1 * variance;
            let fit = share * ln(share * share / own)
                + (1.0 - share) * ln((1.0 - share).powi(2) / variance);
            let between = share * (1.0 - share) * (group.mean - body.mean).powi(2);
            let valley = self.valley(i) * group.weight / (group.weight + FEW_ROWS);
            for (best, merit) in best.iter_mut().zip([fit, between, valley]) {
                *best = if merit > best.0 { (merit, i) } else { *best };
            }
        }
        let places = best.map(|(_, i)| i);
        let fresh = (0..3).filter(move |&k| places[k] > 0 && !places[..k].contains(&places[k]));
        fresh.map(move |k| self.cut(self.widest_gap_near(places[k], room)))
    }

    /// The cut that leaves about `size` above it.
    pub fn cut_for(&self, size: f32) -> Option<Cut> {
        let i = self.sides.partition_point(|(_, above)| above.weight > size);
        let excess = |i: usize| (self.sides[i].1.weight - size).abs();
        let i = if i > 1 && excess(i - 1) < excess(i) {
            i - 1
        } else {
            i
        };
        (self.bins.len() > 1).then(|| self.cut(i.clamp(1, self.bins.len() - 1)))
    }

    /// The value with `weight` below it.
    pub fn quantile(&self, weight: f32) -> f32 {
        let below = self
            .sides
            .partition_point(|(below, _)| below.weight < weight);
        self.quantile_near(below, weight)
    }

    /// The same, by a walk from boundary `i`.
    #[inline]
    fn quantile_near(&self, i: usize, weight: f32) -> f32 {
        let mut i = i.min(self.bins.len() - 1);
        while i > 0 && self.sides[i].0.weight >= weight {
            i -= 1;
        }
        while i + 1 < self.bins.len() && self.sides[i + 1].0.weight < weight {
            i += 1;
        }
        let bin = self.bins[i];
        bin.low
            + (bin.high - bin.low)
                * ((weight - self.sides[i].0.weight) / bin.weight).clamp(0.0, 1.0)
    }

    fn cut(&self, i: usize) -> Cut {
        let ((body, group), spread) = (self.sides[i], self.spread(i));
        Cut {
            at: self.bins[i - 1].high / 2.0 + self.bins[i].low / 2.0,
            size: group.weight,
            separation: (group.mean - body.mean) / spread,
            valley: self.valley(i),
            width: group.variance.sqrt() / spread,
            far_side: (body.mean - self.quantile(0.023 * body.weight)) / spread,
            discreteness: (self.resolution / spread).powi(2),
        }
    }

    /// A valley's best boundary is its widest gap.
    fn widest_gap_near(&self, i: usize, room: f32) -> usize {
        let size = self.sides[i].1.weight;
        let near = |&j: &usize| {
            self.sides[j].1.weight < room
                && (self.sides[j].1.weight - size).abs() <= VALLEY_WIDTH * size
        };
        let gap = |j: usize| self.bins[j].low - self.bins[j - 1].high;
        let places = (1..i)
            .rev()
            .take_while(near)
            .chain((i..self.bins.len()).take_while(near));
        places
            .max_by(|&a, &b| gap(a).total_cmp(&gap(b)))
            .unwrap_or(i)
    }

    /// The standard deviation below boundary `i`, never quite zero.
    fn spread(&self, i: usize) -> f32 {
        let (body, group) = self.sides[i];
        let rounding = 1e-6 * (group.mean - body.mean);
        (body.variance + self.resolution.powi(2) + rounding * rounding)
            .max(f32::MIN_POSITIVE)
            .sqrt()
    }

    fn valley(&self, i: usize) -> f32 {
        let (body, group) = self.sides[i];
        let (margin, origin) = (VALLEY_WIDTH * group.weight, body.mean - self.spread(i));
        let before = self
            .quantile_near(i - 1, body.weight - margin)
            .min(self.bins[i - 1].high)
            .max(body.mean);
        let after = self
            .quantile_near(i, body.weight + margin)
            .max(self.bins[i].low);
        ln(((after - origin) / (before - origin).max(f32::MIN_POSITIVE)).clamp(1.0, 1e6))
    }
}

impl Side {
    /// Welford's update, which does not cancel. Rows count as spread evenly over their bin.
    fn with(self, bin: Bin) -> Self {
        let weight = self.weight + bin.weight;
        let (share, rest) = (bin.weight / weight, self.weight / weight);
        let offset = (bin.low + bin.high) / 2.0 - self.mean;
        let within = (bin.high - bin.low).powi(2) / 12.0;
        Self {
            weight,
            mean: self.mean + share * offset,
            variance: rest * (self.variance + share * offset * offset) + share * within,
        }
    }
}

/// The median of a few rows, and their median distance from it if they differ.
fn pilot(values: &[f32], weights: &[f32]) -> (f32, f32) {
    let stride = values.len() / PILOT_ROWS;
    let first = |(values, weights): (&[f32], &[f32])| {
        weights.iter().position(|&w| w > 0.0).map(|i| values[i])
    };
    let mut few: Vec<_> = values
        .chunks(stride)
        .zip(weights.chunks(stride))
        .filter_map(first)
        .collect();
    let median = |few: &mut [f32]| *few.select_nth_unstable_by(few.len() / 2, f32::total_cmp).1;
    let centre = median(&mut few);
    few.retain_mut(|x| {
        *x = (*x - centre).abs();
        *x > 0.0
    });
    let farthest = || {
        values.iter().fold(f32::MIN_POSITIVE, |most, x| {
            most.max(1e-4 * (x - centre).abs())
        })
    };
    (
        centre,
        if few.is_empty() {
            farthest()
        } else {
            median(&mut few)
        },
    )
}
