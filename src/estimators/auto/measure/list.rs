//! The measures that the fitted rule weighs. Ratios are logarithms, within the range on which the
//! rule was fitted.

use super::super::constants::{DIP_NATS, FEW_ROWS, HALVES, ROUND_NOISE};
use super::super::lanes::ln;
use super::super::propose::Group;
use super::Contrast;
use crate::estimators::fit::Reason;

/// With so many columns a flat spectrum is no accident.
const ROUND_IN: f32 = 12.0;
/// The separation of a Gaussian's halves, and one that chance seldom gives them.
const HALVED_GAUSSIAN: (f32, f32) = (2.7, 3.05);
/// A variance that chance gives, and one that is plainly a spike, over the body's largest.
const LIFTS: (f32, f32) = (1.1, 1.8);
/// Beyond this, the mean logarithm of a body's kurtosis over a Gaussian's is far from chance.
const GAUSSIAN_KURTOSIS: f32 = 0.17;
/// The logarithms of a miss of the stated size that is still a hit, and of a plain excess.
const BUDGET_MISS: f32 = 0.12;
const OVERSPENT: f32 = 1.5;

/// A group, and all that were proposed with it.
pub struct Seen<'a> {
    pub c: &'a Contrast,
    pub group: &'a Group,
    pub all: &'a [Group],
}

macro_rules! measures {
    ($($(#[$doc:meta])* $name:ident: $measure:expr,)*) => {
        #[derive(Clone, Copy)]
        pub struct Measures(pub [f32; Self::NAMES.len()]);

        impl Measures {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            pub fn of(c: &Contrast, group: &Group, all: &[Group]) -> Self {
                let seen = Seen { c, group, all };
                Self([$(($measure as fn(&Seen) -> f32)(&seen)),*])
            }
        }
    };
}

measures! {
    // The group and its table.
    share: |s| s.c.share,
    rows: |s| log(s.c.share * s.c.table_rows, 1.0, 50.0).min(ln(s.c.rows.max(1.0))),
    columns: |s| log(s.c.columns, 1.0, 1000.0),
    some_columns: |s| log(s.c.columns, 1.0, 6.0),
    // On the line that found it.
    is_tight: |s| f32::from(s.c.reason == Reason::Tight),
    separation: |s| log(s.c.cut.separation, 1.0, 100.0),
    valley: |s| log(s.c.cut.valley, 0.1, 5.0),
    dip: |s| log(s.c.cut.dip + 1.0, 1.0, 100.0),
    taper: |s| within(s.c.cut.taper, 1.5),
    // Along its offset.
    offset_separation: |s| offset_separation(s.c),
    offset_skew: |s| within(s.c.offset.skew, 3.0),
    offset_kurtosis: |s| log(s.c.offset.kurtosis, 0.3, 30.0),
    lift: |s| lift(s.c),
    // Beside the body as a whole.
    over_radius: |s| log(s.c.over_radius(), 0.05, 100.0),
    tighter: |s| -log(s.c.radius(), 0.05, 1.0),
    wider: |s| log(s.c.radius(), 1.0, 20.0),
    spike: |s| spike(s.c),
    dip_in_noise: |s| roundness(s.c) * ramp(s.c.cut.dip, 0.0, 4.0 * DIP_NATS),
    beyond_gaussian: |s| beyond_gaussian(s.c),
    // Cell by cell.
    ties: |s| s.c.carrier.ties,
    off_grid: |s| s.c.support.off_grid.max(0.0),
    lean: |s| s.c.lean,
    moved: |s| s.c.support.moved,
    // What the body does anyway.
    tails: |s| log(s.c.body.tails, 0.02, 2.0),
    kurtosis: |s| log(s.c.body.kurtosis, 0.05, 3.0),
    anisotropy: |s| log(s.c.body.anisotropy, 0.7, 30.0),
    rival: rival,
    // What the user has told.
    budget: |s| s.c.budget.map_or(0.0, |(left, _)| left),
    fits_budget: |s| s.c.budget.map_or(0.0, |(_, used)| fit_to_budget(used)),
    untrusted: |s| within(s.c.trusted.absence, 8.0) + within(s.c.trusted.mean, 6.0) / 2.0,
}

fn log(x: f32, low: f32, high: f32) -> f32 {
    ln(if x > low { x.min(high) } else { low })
}

fn within(x: f32, most: f32) -> f32 {
    if x.is_nan() {
        0.0
    } else {
        x.clamp(-most, most)
    }
}

/// From 0 to 1 as `x` goes from `from` to `to`.
fn ramp(x: f32, from: f32, to: f32) -> f32 {
    within((x - from) / (to - from), 1.0).max(0.0)
}

fn offset_separation(c: &Contrast) -> f32 {
    log(c.offset.gap / c.offset.variance.sqrt(), 0.5, 100.0)
}

/// The variance of all rows along the offset, over the body's largest.
fn lift(c: &Contrast) -> f32 {
    log(c.mixed_variance() / c.body.widest, 0.3, 30.0)
}

/// From 0 to 1: whether the body is round noise, in enough columns to tell.
fn roundness(c: &Contrast) -> f32 {
    ramp(c.body.anisotropy, ROUND_NOISE.anisotropy.powi(2), 1.0) * ramp(c.columns, 1.0, ROUND_IN)
}

/// `lift`, as far as the body is round noise. Halving a Gaussian factor lifts the variance too.
fn spike(c: &Contrast) -> f32 {
    let unlike_a_factor = ramp(
        offset_separation(c),
        ln(HALVED_GAUSSIAN.0),
        ln(HALVED_GAUSSIAN.1),
    );
    roundness(c) * unlike_a_factor * ramp(lift(c), ln(LIFTS.0), ln(LIFTS.1))
}

/// The distance over the body's widest deviation, as far as the body is Gaussian.
fn beyond_gaussian(c: &Contrast) -> f32 {
    ramp(c.body.kurtosis, GAUSSIAN_KURTOSIS, 0.0) * ramp(c.over_widest(), HALVES, 2.0 * HALVES)
}

/// 1 for a group of the size that `eps` states, 0 for a smaller one, and negative for a larger one.
fn fit_to_budget(used: f32) -> f32 {
    1.0 / (1.0 + (ln(used) / BUDGET_MISS).powi(2)) - ramp(ln(used), BUDGET_MISS, OVERSPENT)
}

/// The deepest valley within the body.
fn rival(s: &Seen) -> f32 {
    let depth = |other: &Group| other.cut.valley * other.cut.size / (other.cut.size + FEW_ROWS);
    let others = s.all.iter().filter(|other| other.is_apart_from(s.group));
    log(others.map(depth).fold(0.0, f32::max), 0.05, 10.0)
}
