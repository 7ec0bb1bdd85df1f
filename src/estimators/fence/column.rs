//! Finds the gaps in one column.

use ndarray::ArrayView1;

use super::constants::{
    CENTRED, ENOUGH_CELLS, EVEN, FEW_CELLS, FEWEST_SPACINGS, FRAMED, GAP, HIDDEN_DAMAGE,
    LIKE_DAMAGE, MOST_COPIES, PLAUSIBLE_MISS, RESIDUE, SPACINGS, WATCH_MARGIN,
};
use super::gap::{Gap, merit};
use crate::estimators::soft_flags;
use crate::estimators::sorting::{rank_of, sort};

/// Equal cells. On a side of the median, `value` is their distance from it.
#[derive(Clone, Copy, Default)]
struct Level {
    value: f64,
    weight: f32,
    rows: f32,
}

/// The cells from `low` to `high` are a sample, in which each stands for `rows` rows.
#[derive(Clone, Copy)]
pub struct Thinned {
    pub low: f64,
    pub high: f64,
    pub rows: f64,
}

/// Serves one column after another, in the same memory.
#[derive(Default)]
pub struct Column {
    levels: Vec<Level>,
    scratch: Vec<f64>,
    /// Below and above the median, the farthest first.
    sides: [Vec<Level>; 2],
    /// A value that may be common, with its weight and rows. Its cells need no sorting.
    common: (f64, f64, f64),
    thinned: Option<Thinned>,
    pub centre: f64,
    mode: Option<f64>,
    weight: f64,
    rows_at_centre: f64,
}

impl Column {
    pub fn start(&mut self, common: f64, thinned: Option<Thinned>) {
        self.levels.clear();
        (self.common, self.thinned) = ((common, 0.0, 0.0), thinned);
    }

    /// A cell that is not finite is left out.
    #[inline(always)]
    pub fn push(&mut self, value: f64, weight: f64, rows: f64) {
        if value == self.common.0 {
            self.common.1 += weight;
            self.common.2 += rows;
        } else if value.is_finite() {
            let (weight, rows) = (weight as f32, rows as f32);
            self.levels.push(Level {
                value,
                weight,
                rows,
            });
        }
    }

    /// Cells that each count as one row. Bare numbers sort faster than levels do.
    pub fn push_all(&mut self, cells: ArrayView1<f64>) {
        let (mut sorted, common) = (std::mem::take(&mut self.scratch), self.common.0);
        sorted.clear();
        sorted.extend(cells.iter().filter(|&&x| x != common));
        let ties = (cells.len() - sorted.len()) as f64;
        sort(&mut sorted);
        sorted.iter().for_each(|&x| self.push(x, 1.0, 1.0));
        self.push(common, ties, ties);
        self.scratch = sorted;
    }

    /// Adds the gaps of each side to `gaps`, the outermost first. `allowance` is as in `Gap`.
    pub fn find_gaps(&mut self, column: usize, allowance: f64, gaps: &mut Vec<Gap>) {
        self.split_at_the_median();
        let levels = self.levels.iter();
        let ends = soft_flags::ends(levels.map(|level| (level.value, f64::from(level.rows))));
        let ends = ends.filter(|[low, high]| (low..=high).contains(&&self.centre));
        // Most cells lie inside a gap, so there is none among the middle half.
        let middle = self.sides.each_ref().map(|side| {
            let mut missing = self.weight / 4.0;
            let quartile = side.iter().find(|level| {
                missing -= f64::from(level.weight);
                missing <= 0.0
            });
            quartile.map_or(0.0, |level| level.value)
        });
        for above in [false, true] {
            let bound = ends.map_or(0.0, |ends| (ends[usize::from(above)] - self.centre).abs());
            let bound = bound.max(middle[0].min(middle[1]));
            let (side, mut first, mut passed) = (&self.sides[usize::from(above)], 0, 0.0);
            for (last, level) in side.iter().enumerate() {
                passed += f64::from(level.weight);
                if 2.0 * passed >= self.weight || level.value <= bound {
                    break;
                }
                if side
                    .get(last + 1)
                    .is_some_and(|next| level.value < GAP * next.value)
                {
                    continue;
                }
                if let Some(mut gap) = self.gap(column, above, first, last, allowance) {
                    gap.is_wild = gap.condemns();
                    first = if gap.is_wild { last + 1 } else { first };
                    gaps.push(gap);
                }
            }
        }
    }

    /// On each side, the best cut that leaves about `usual` squared cells beyond it, gap or no gap.
    /// So many cells of each side are `known` to be wild.
    pub fn find_breaks(&mut self, column: usize, usual: f64, known: [f64; 2]) -> Vec<Gap> {
        self.split_at_the_median();
        let best_of = |above: bool| {
            let [side, other] = [above, !above].map(|side| &self.sides[usize::from(side)]);
            // Among few rows one side may start with a chance clump, so the other vouches for the width.
            let middle = other.get(other.len() / 2).map_or(0.0, |level| level.value);
            let mut widths = other.iter().map(|level| level.value);
            let least = widths.find(|&x| x <= HIDDEN_DAMAGE * middle).unwrap_or(0.0);
            let (mut beyond, mut outer, mut logs) = (0.0, 0.0, 0.0);
            let mut best: Option<(f64, usize, f64, f64)> = None;
            for (last, level) in side.iter().enumerate() {
                let cells = f64::from(level.rows);
                beyond += cells;
                let miss = beyond.sqrt() - usual;
                // Copies of one value have a gap beneath them, or else are the column's own.
                if miss > PLAUSIBLE_MISS
                    || (outer == 0.0 && beyond > known[usize::from(above)] && cells > FEW_CELLS)
                {
                    break;
                } else if beyond <= known[usize::from(above)] {
                    continue;
                }
                (outer, logs) = (outer + cells, logs + cells * level.value.ln());
                let reach = side.get(last + 1).map_or(level.value, |next| next.value);
                let is_high = logs / outer - reach.max(least).ln() >= HIDDEN_DAMAGE.ln();
                let is_last = last + 1 == side.len();
                let ratio = if is_last { GAP } else { level.value / reach };
                let merit = merit(ratio.ln(), miss);
                if is_high && miss >= -PLAUSIBLE_MISS && best.is_none_or(|(most, ..)| merit > most)
                {
                    best = Some((merit, last, level.value / ratio.sqrt(), beyond));
                }
            }
            best.map(|(_, last, distance, beyond)| {
                let limit = self.centre + if above { distance } else { -distance };
                Gap {
                    column,
                    above,
                    limit,
                    edge: limit,
                    beyond,
                    share: weight(&side[..=last]) / self.weight,
                    is_wild: true,
                    ..Gap::default()
                }
            })
        };
        let breaks = [false, true].into_iter().filter_map(best_of);
        breaks.filter(|gap| gap.share < 0.5).collect()
    }

    /// The farthest distance from the median, unless all cells are equal.
    pub fn reach(&self) -> Option<f64> {
        let farthest = self.sides.iter().filter_map(|side| side.first());
        farthest.map(|level| level.value).reduce(f64::max)
    }

    /// The same, if the column has a mode.
    pub fn jump(&self) -> Option<f64> {
        self.mode.and(self.reach())
    }

    /// Whether so few cells differ from the median that a sample may not show what the others hold.
    pub fn is_rare(&self) -> bool {
        let rows: f32 = self.sides.iter().flatten().map(|level| level.rows).sum();
        f64::from(rows) < ENOUGH_CELLS
    }

    fn split_at_the_median(&mut self) {
        let levels = &mut self.levels;
        levels.sort_unstable_by_key(|level| rank_of(level.value));
        let (value, weight, count) = self.common;
        if weight > 0.0 && value.is_finite() {
            let (weight, rows) = (weight as f32, count as f32);
            let place = levels.partition_point(|level| level.value < value);
            levels.insert(
                place,
                Level {
                    value,
                    weight,
                    rows,
                },
            );
        }
        levels.dedup_by(|next, level| {
            next.value == level.value && {
                level.weight += next.weight;
                level.rows += next.rows;
                true
            }
        });
        self.weight = levels.iter().map(|level| f64::from(level.weight)).sum();
        let mut passed = 0.0;
        let median = levels.iter().find(|level| {
            passed += f64::from(level.weight);
            2.0 * passed >= self.weight
        });
        self.centre = median.map_or(0.0, |level| level.value);
        let least = (FRAMED.mode_share * rows(levels)) as f32;
        let modes = levels.iter().filter(|level| level.rows >= least);
        let mode = modes.max_by(|a, b| a.rows.total_cmp(&b.rows));
        self.mode = mode.map(|level| level.value);
        self.rows_at_centre = 0.0;
        self.sides.iter_mut().for_each(Vec::clear);
        for &level in &*levels {
            let value = (level.value - self.centre).abs().min(f64::MAX);
            match is_residue(value) {
                true => self.rows_at_centre += f64::from(level.rows),
                false => self.sides[usize::from(level.value > self.centre)]
                    .push(Level { value, ..level }),
            }
        }
        self.sides[1].reverse();
    }

    /// The gap inside the levels `first..=last` of a side, if it is one.
    fn gap(
        &self,
        column: usize,
        above: bool,
        first: usize,
        last: usize,
        allowance: f64,
    ) -> Option<Gap> {
        let (side, other) = (
            &self.sides[usize::from(above)],
            &self.sides[usize::from(!above)],
        );
        let (outer, own, nearest) = (&side[first..=last], &side[last + 1..], side[last].value);
        let (across, other) = other.split_at(other.partition_point(|level| level.value >= nearest));
        let (inner, outer_rows) = (rows(own) + rows(other), rows(outer));
        // The cells nearest the median have wide gaps among them, so a majority must lie inside.
        let outside = [&side[..=last], across];
        let is_outnumbered = outside.map(rows).iter().sum::<f64>() >= inner + self.rows_at_centre;
        if 2.0 * outside.map(weight).iter().sum::<f64>() >= self.weight
            || (is_outnumbered && inner < ENOUGH_CELLS)
        {
            return None;
        }
        let edge = own.first().map_or(0.0, |level| level.value);
        // A sample says nothing of the stretch between its last cell and the first that was looked up.
        let sampled = self.sampled_reach(above);
        let reach = match inner > 0.0 {
            true => edge.max(quantile(
                own,
                other,
                if own.len() < FEWEST_SPACINGS {
                    0.25
                } else {
                    0.5
                },
            )),
            false if self.is_a_set_point(above, nearest, &side[..=last]) => self.centre.abs(),
            false => 0.0,
        };
        let reach = reach.max(if nearest > sampled { sampled } else { 0.0 });
        if reach == 0.0 || nearest < GAP * reach {
            return None;
        }

        let logs = outer
            .iter()
            .map(|level| f64::from(level.rows) * level.value.ln());
        let (ratio, sign) = (nearest.ln() - reach.ln(), if above { 1.0 } else { -1.0 });
        let (nats, spacings) = self.evidence(ratio, above, &side[first..], outer.len());
        let is_even = self.thinned.is_none()
            && across.is_empty()
            && other
                .first()
                .is_some_and(|level| level.value > EVEN.0 * edge);
        let nats = nats.max(if is_even {
            even_evidence(nearest - reach, outer_rows, [own, other])
        } else {
            0.0
        });
        // On a fine grid each spacing stands for those of all the equal cells above it.
        let is_fine = ratio >= LIKE_DAMAGE.ln() && spacings >= 2 * FEWEST_SPACINGS;
        let copies = if is_fine {
            rows(&own[..spacings]) / spacings as f64
        } else {
            1.0
        };
        let nats = nats
            * if self.thinned.is_none() {
                copies.min(MOST_COPIES)
            } else {
                1.0
            };
        // Outer cells that the sample missed may be a little nearer, the more so the more they vary.
        let typical = outer[outer.len() / 2].value;
        let nearer = nearest - 2.0 * (typical - nearest) - WATCH_MARGIN * (nearest - reach);
        Some(Gap {
            column,
            above,
            mode: self.mode,
            limit: self.centre + sign * nearer.max(reach.sqrt() * nearest.sqrt()),
            edge: self.centre + sign * edge,
            farthest: outer[0].value,
            ratio,
            height: logs.sum::<f64>() / outer_rows - reach.ln(),
            top: outer[0].value.ln() - reach.ln(),
            outer: outer_rows,
            outer_share: weight(outer) / self.weight * (1.0 - outer_rows.recip()),
            beyond: rows(&side[..=last]),
            share: weight(&side[..=last]) / self.weight,
            inner,
            within: inner
                - rows(&other[..other.partition_point(|level| level.value > GAP * reach)]),
            is_tied: self.rows_at_centre > inner.max(1.0),
            is_level: outer.len() == 1 && outer_rows > 1.0,
            is_zero: outer.len() == 1 && self.centre + sign * nearest == 0.0,
            nats,
            allowance,
            spacings,
            outer_nats: outer_evidence(ratio, outer),
            is_wild: false,
        })
    }

    /// In a Pareto tail the spacings of the logarithms, each times its rank, are independent and
    /// exponential with one mean (Renyi). So the gap can be set against those beneath it by an F
    /// test. Ranks count from the nearer end, as small distances have a tail too.
    fn evidence(&self, ratio: f64, above: bool, side: &[Level], outer: usize) -> (f64, usize) {
        let (all, sampled) = (rows(side), self.sampled_reach(above));
        let stands_for = |level: &Level| match self.thinned {
            Some(thinned) if level.value <= sampled => thinned.rows,
            _ => 1.0,
        };
        let rank = |passed: f64, level: &Level| passed * (all - passed) / all / stands_for(level);
        let mut passed = 0.0;
        let mut spacings = side.windows(2).map(|pair| {
            passed += f64::from(pair[0].rows);
            rank(passed, &pair[0]) * (pair[0].value / pair[1].value).ln()
        });
        let total = |(sum, count): (f64, usize), x: f64| (sum + x, count + 1);
        let beyond = spacings.by_ref().take(outer - 1).fold((0.0, 0), total);
        let (cells, nearest) = (rows(&side[..outer]), &side[outer - 1]);
        let at_the_gap = rank(cells, nearest) * ratio;
        let wanted = ((2.0 * cells / stands_for(nearest)) as usize).clamp(SPACINGS.0, SPACINGS.1);
        // If the outer cells are foreign, the first spacings beneath are the ends of the true tail,
        // and far too wide for their ranks. The outer cells' own then take their place.
        let replaced = beyond.1.min(wanted.min(side.len() - outer) / 3);
        let first = spacings
            .by_ref()
            .skip(1)
            .take(replaced)
            .fold((0.0, 0), total);
        let rest = spacings.take(wanted - first.1).fold((0.0, 0), total);
        let test = |(sum, count): (f64, usize)| f_test(at_the_gap, sum + rest.0, count + rest.1);
        let own = (beyond.0 / beyond.1.max(1) as f64 * first.1 as f64, first.1);
        (test(first).max(test(own)), first.1 + rest.1)
    }

    /// Whether the common value gives a scale. In a centred flag it only balances the `outer` cells.
    fn is_a_set_point(&self, above: bool, distance: f64, outer: &[Level]) -> bool {
        let balance =
            distance * weight(outer) / self.weight / self.centre * if above { -1.0 } else { 1.0 };
        let is_centred = balance > 0.0 && (above || balance.ln().abs() < CENTRED.ln());
        self.rows_at_centre >= FEW_CELLS && self.centre.abs() > RESIDUE.0 && !is_centred
    }

    fn sampled_reach(&self, above: bool) -> f64 {
        self.thinned.map_or(0.0, |Thinned { low, high, .. }| {
            (if above { high } else { low } - self.centre).abs()
        })
    }
}

/// Minus the logarithm of the chance that an exponential value is so large, when `count` others
/// with the same mean add up to `sum`.
fn f_test(value: f64, sum: f64, count: usize) -> f64 {
    if count == 0 {
        return 0.0;
    }
    count as f64 * (value / sum.max(f64::MIN_POSITIVE)).ln_1p()
}

/// A body that reaches as far on its other side has no long tail, so the spacings themselves stand
/// in for their logarithms, and both sides are heard.
fn even_evidence(width: f64, outer: f64, sides: [&[Level]; 2]) -> f64 {
    let (mut sum, mut count) = (0.0, 0);
    for (side, mut passed) in sides.into_iter().zip([outer, 0.0]) {
        for pair in side.windows(2).take(SPACINGS.0 / 2) {
            passed += f64::from(pair[0].rows);
            (sum, count) = (sum + passed * (pair[0].value - pair[1].value), count + 1);
        }
    }
    f_test(outer * width, sum, count) - EVEN.1
}

/// The gap against the nearest spacings among the outer cells, if they are not a few levels.
fn outer_evidence(ratio: f64, outer: &[Level]) -> f64 {
    let nearest = &outer[outer.len().saturating_sub(SPACINGS.0 + 1)..];
    let (count, span) = (
        nearest.len() - 1,
        nearest[0].value / nearest[nearest.len() - 1].value,
    );
    let is_smooth = nearest.len() as f64 >= ENOUGH_CELLS.max(rows(nearest) / 2.0);
    f_test(ratio, span.ln(), if is_smooth { count } else { 0 })
}

fn rows(levels: &[Level]) -> f64 {
    levels.iter().map(|level| f64::from(level.rows)).sum()
}

fn weight(levels: &[Level]) -> f64 {
    levels.iter().map(|level| f64::from(level.weight)).sum()
}

/// The distance that this `share` of the cells on two sides reach.
fn quantile<'a>(mut a: &'a [Level], mut b: &'a [Level], share: f64) -> f64 {
    let mut missing = (rows(a) + rows(b)) * share;
    loop {
        if a.is_empty() || b.first().is_some_and(|level| level.value > a[0].value) {
            (a, b) = (b, a);
        }
        missing -= f64::from(a[0].rows);
        if missing <= 0.0 {
            return a[0].value;
        }
        a = &a[1..];
    }
}

/// Zero, or what `0.3 - 0.1 - 0.2` leaves of it.
fn is_residue(distance: f64) -> bool {
    let (largest, bits) = RESIDUE;
    distance < largest && distance.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - bits
}
