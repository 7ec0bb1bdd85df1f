//! Where a column's own tail ends and its wild cells begin.
//!
//! A *cut* parts the farthest cells from the rest. Its *excess* is the mean of the logarithms of
//! their distances over the farthest distance that remains (Hill's estimate of the tail's index).
//! Any tail that has a mean keeps the excess below 1.44 octaves, however skewed it is.
//!
//! The thresholds were set on real tables with and without planted cells.

use super::ladder::{Gauge, Ladder, level};

/// The excess, in octaves, that condemns one cell, and many. Leaving out `k` cells wrongly costs
/// up to `sqrt(k)` standard errors, so the threshold rises with `k`,
const WILD: (f64, f64) = (3.0, 4.0);
/// by this much for each doubling.
const PER_DOUBLING: f64 = 0.125;
/// Where most columns are damaged at one rate, either of these will do, as excess or as gap.
const SUSPECT: f64 = 2.0;
const CLEAR_GAP: f64 = 1.2;
/// Beyond this many octaves, a wider gap is no better a place to cut.
const WIDEST_GAP: f64 = 3.0;
/// Wild cells are at most this share of those off the centre, give or take luck.
const MINORITY: f64 = 0.25;
/// A Poisson count's square root has a standard deviation of a half. Columns agree with a rate
/// within two of those, and none is cut beyond four.
const AGREES: f64 = 1.0;
const PLAUSIBLE: f64 = 2.0;
/// The octaves of gap that make up for one unit of log-likelihood in the count.
const GAP_PER_LIKELIHOOD: f64 = 0.25;
const FEWEST_VOTES: usize = 3;
/// Near zero a smooth density leaves a gap this many times the usual with a chance of `e^-8`.
const UNUSUAL: f64 = 8.0;
/// So few cells off an otherwise constant column are judged against the constant itself.
const STRAYS: f64 = 3.0;

#[derive(Clone, Copy, Default)]
pub struct Fence {
    pub gauge: Gauge,
    lowest_wild: usize,
}

impl Fence {
    /// `rate` is the share of wild cells that most columns have, if they do.
    pub fn new(ladder: &Ladder, rate: Option<f64>) -> Self {
        let expected = rate.map(|rate| (rate * ladder.total).sqrt());
        let mut last = Cut::default();
        while let Some(cut) = best_cut(ladder, last, expected) {
            last = cut;
        }
        let wild = &ladder.rungs[..last.rungs];
        Self {
            gauge: ladder.gauge,
            lowest_wild: wild.last().map_or(usize::MAX, |&(rung, _)| rung),
        }
    }

    #[inline(always)]
    pub fn is_wild(&self, x: f64) -> bool {
        self.gauge.rung(x) >= self.lowest_wild
    }
}

/// The share of wild cells on which most varying columns agree, if there is one. A rare column's
/// spikes outnumber its own values, and only the other columns can tell that they are spikes.
pub fn common_rate(ladders: &[Ladder]) -> Option<f64> {
    let varying = ladders.iter().filter(|ladder| !ladder.rungs.is_empty());
    let mut votes: Vec<_> = varying.map(|ladder| (vote(ladder), ladder.total)).collect();
    if votes.len() < FEWEST_VOTES {
        return None;
    }
    votes.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (count, total) = votes[(votes.len() - 1) / 2];
    let rate = count / total;
    let agrees = |&&(count, total): &&(f64, f64)| {
        count > 0.0 && (count.sqrt() - (rate * total).sqrt()).abs() <= AGREES
    };
    (2 * votes.iter().filter(agrees).count() > votes.len()).then_some(rate)
}

/// The mass above the column's most striking cut.
fn vote(ladder: &Ladder) -> f64 {
    let strength = |cut: &Cut| cut.gap * cut.mass.sqrt();
    cuts(ladder, Cut::default())
        .take_while(|cut| cut.mass <= MINORITY * ladder.total && cut.rungs < ladder.rungs.len())
        .filter(Cut::is_suspect)
        .filter(|cut| is_minority(cut.mass, ladder.off_centre) || leaves_a_body(ladder, cut))
        .max_by(|a, b| strength(a).total_cmp(&strength(b)))
        .map_or(0.0, |cut| cut.mass)
}

/// Whether what remains is more than the few smallest values of a zero-inflated column.
fn leaves_a_body(ladder: &Ladder, cut: &Cut) -> bool {
    let (rest, mass) = (&ladder.rungs[cut.rungs..], ladder.off_centre - cut.mass);
    let depth = |&(rung, mass): &(usize, f64)| mass * level(rest[0].0 - rung);
    let usual_gap = rest.iter().map(depth).sum::<f64>() / (mass - 1.0).powi(2);
    mass > STRAYS && cut.gap >= UNUSUAL * usual_gap
}

/// The next cut below `last`. `expected` is the square root of the mass that should be wild.
fn best_cut(ladder: &Ladder, last: Cut, expected: Option<f64>) -> Option<Cut> {
    let left = ladder.off_centre - last.mass;
    let is_due = |cut: &Cut| {
        let mass = cut.mass - last.mass;
        if cut.rungs == ladder.rungs.len() && last.rungs > 0 {
            return false;
        }
        let bar = || (WILD.0 + PER_DOUBLING * mass.log2()).clamp(WILD.0, WILD.1);
        let alone = cut.excess >= WILD.0 && cut.excess >= bar() && is_minority(mass, left);
        let with_others = |expected: f64| {
            let (miss, before) = (cut.mass.sqrt() - expected, last.mass.sqrt() - expected);
            let nearer = miss > -PLAUSIBLE && miss.abs() < before.abs();
            miss <= PLAUSIBLE && (nearer || is_minority(mass, left))
        };
        alone || cut.is_suspect() && expected.is_some_and(with_others) || are_strays(ladder, cut)
    };
    let merit = |cut: &Cut| {
        let miss = expected.map_or(0.0, |expected| cut.mass.sqrt() - expected);
        cut.gap.min(WIDEST_GAP) - GAP_PER_LIKELIHOOD * 2.0 * miss * miss
    };
    cuts(ladder, last)
        .take_while(|cut| 2.0 * cut.mass < ladder.total)
        .filter(is_due)
        .reduce(|best, cut| {
            if merit(&cut) > merit(&best) {
                cut
            } else {
                best
            }
        })
}

/// As in a saturated pixel that a cosmic ray struck. A column of zeros has no such scale.
fn are_strays(ladder: &Ladder, cut: &Cut) -> bool {
    let (nearest, size) = (ladder.rungs[cut.rungs - 1].0, || ladder.gauge.rung(0.0));
    cut.rungs == ladder.rungs.len()
        && cut.mass <= STRAYS
        && ladder.gauge.centre != 0.0
        && level(nearest) - level(size()) >= CLEAR_GAP
}

fn is_minority(mass: f64, among: f64) -> bool {
    2.0 * mass < among && mass <= MINORITY * among + among.sqrt()
}

#[derive(Clone, Copy, Default)]
struct Cut {
    /// The rungs above the cut, and their mass.
    rungs: usize,
    mass: f64,
    /// Of the cells between this cut and the last.
    excess: f64,
    /// The empty octaves at the cut.
    gap: f64,
}

impl Cut {
    fn is_suspect(&self) -> bool {
        self.excess >= SUSPECT || self.gap >= CLEAR_GAP
    }
}

/// Every cut below `last`. The final one, which leaves only the centre, has nothing to be
/// measured against: its excess is over its own nearest cell, and its gap is one octave.
fn cuts(ladder: &Ladder, last: Cut) -> impl Iterator<Item = Cut> {
    let (mut mass, mut sum) = (0.0, 0.0);
    (last.rungs..ladder.rungs.len()).map(move |i| {
        let (rung, more) = ladder.rungs[i];
        (mass, sum) = (mass + more, sum + more * level(rung));
        let below = ladder.rungs.get(i + 1).map(|&(rung, _)| level(rung));
        Cut {
            rungs: i + 1,
            mass: last.mass + mass,
            excess: sum / mass - below.unwrap_or(level(rung)),
            gap: below.map_or(1.0, |below| level(rung) - below),
        }
    })
}
