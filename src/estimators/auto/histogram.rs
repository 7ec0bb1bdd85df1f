//! The rows on one line: where a group could be cut off, and what lies on each side of a cut.

use super::constants::{FEW_ROWS, FINEST_UNIT, VALLEY_WIDTH};
use super::lanes::{ln, vectorised};

/// Bins widen with their distance from the median: `2^FINENESS` to each doubling.
const FINENESS: u32 = 4;
const BINS_PER_SIDE: usize = 20 << FINENESS;
/// Up to this many rows, each has a bin of its own.
const SORTED_ROWS: usize = 128;
/// Below this part of the distance between two sides, a spread is rounding. Precision.
const ROUNDING: f32 = 1e-6;
/// A group is never credited with less than this share of the body's variance.
const LEAST_VARIANCE: f32 = 0.1;
/// A group of fewer rows is too small to show how densely its own rows lie.
const FEWEST_FOR_A_BUMP: f32 = 6.0;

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
    /// The evidence, in nats, that the rows lie more thinly about the cut than both the tail beneath
    /// it and the group beyond it would have them.
    pub dip: f32,
    /// The group's standard deviation over its mean distance from the cut: 1 in an exponential tail.
    pub taper: f32,
}

impl Histogram {
    /// The rows `probes` place the bins.
    pub fn new(values: &[f32], weights: &[f32], probes: &[usize], resolution: f32) -> Self {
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
        let (centre, unit) = pilot(values, probes);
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
            let own = (group.variance * group.weight + variance) / (group.weight + 1.0)
                + LEAST_VARIANCE * variance;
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
            dip: self.dip(i),
            taper: group.variance.sqrt() / (group.mean - self.bins[i - 1].high),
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
        let rounding = ROUNDING * (group.mean - body.mean);
        (body.variance + self.resolution.powi(2) + rounding * rounding)
            .max(f32::MIN_POSITIVE)
            .sqrt()
    }

    /// The ends of the stretch about boundary `i` that holds `margin` of the weight on each side.
    fn about(&self, i: usize, margin: f32) -> (f32, f32) {
        let body = self.sides[i].0;
        let before = self.quantile_near(i - 1, body.weight - margin);
        let after = self.quantile_near(i, body.weight + margin);
        (
            before.min(self.bins[i - 1].high).max(body.mean),
            after.max(self.bins[i].low),
        )
    }

    /// The logarithm of the factor by which the distance from the body below `i` grows on a stretch.
    fn growth(&self, i: usize, (from, to): (f32, f32)) -> f32 {
        let origin = self.sides[i].0.mean - self.spread(i);
        ln(((to - origin) / (from - origin).max(f32::MIN_POSITIVE)).clamp(1.0, ROUNDING.recip()))
    }

    fn valley(&self, i: usize) -> f32 {
        self.growth(i, self.about(i, VALLEY_WIDTH * self.sides[i].1.weight))
    }

    fn dip(&self, i: usize) -> f32 {
        let (body, group) = self.sides[i];
        let (size, margin) = (group.weight, (VALLEY_WIDTH * group.weight).max(0.5));
        let (before, after) = self.about(i, margin);
        let after = (after - self.resolution).max(before);

        // In a Pareto tail the distance grows by one factor whenever the rows beyond it halve.
        let beneath = FEW_ROWS.max(2.0 * size).min(body.weight / 2.0);
        let start = self.quantile(body.weight - margin - beneath) - self.resolution;
        let halvings = |rows: f32, more: f32| ln((rows + more) / rows.max(0.5));
        let at_the_cut = self.growth(i, (before, after)) / halvings(size - margin, 2.0 * margin);
        let in_the_tail = self.growth(i, (start, before)) / halvings(size + margin, beneath);
        let thinner = sparser((at_the_cut, 2.0 * margin), (in_the_tail, beneath));
        if size < FEWEST_FOR_A_BUMP {
            return thinner;
        }
        let within = size / 2.0 - margin;
        let middle = self.quantile(body.weight + size / 2.0).max(after) + self.resolution;
        let at_the_cut = (after - before) / (2.0 * margin);
        thinner.min(sparser(
            (at_the_cut, 2.0 * margin),
            ((middle - after) / within, within),
        ))
    }
}

/// The log-likelihood ratio for a first mean of exponential spacings being larger than a second,
/// each with the number of spacings.
fn sparser((first, count): (f32, f32), (second, others): (f32, f32)) -> f32 {
    if first <= second {
        return 0.0;
    }
    let ratio = (second / first).max(ROUNDING);
    (count + others) * ln((count + others * ratio) / (count + others)) - others * ln(ratio)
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
fn pilot(values: &[f32], probes: &[usize]) -> (f32, f32) {
    let mut few: Vec<_> = probes.iter().map(|&i| values[i]).collect();
    let median = |few: &mut [f32]| *few.select_nth_unstable_by(few.len() / 2, f32::total_cmp).1;
    let centre = median(&mut few);
    few.retain_mut(|x| {
        *x = (*x - centre).abs();
        *x > 0.0
    });
    let farthest = || {
        values.iter().fold(f32::MIN_POSITIVE, |most, x| {
            most.max(FINEST_UNIT as f32 * (x - centre).abs())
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
