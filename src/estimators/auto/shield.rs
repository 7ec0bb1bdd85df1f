//! The groups that are decided by stated rules, in a fixed order, before the fitted rule is asked.
//! `docs/method.md` gives the same rules in words.

use std::f32::consts::LN_2;

use super::constants::{
    BURSTS, CLEAR_VALLEY, CLUSTER, DIP_NATS, DISTRUST_NATS, FAR_BEYOND, FEW_CARRIERS, FEW_ROWS,
    HALVES, LEVELS, MARKS, NEARLY_HALF, ROUND_NOISE, SHOULDER, SHOULDERS, SIGNATURE, SMALL_GROUP,
    STRAYS, TAIL, TRUST_NATS,
};
use super::lanes::ln;
use super::measure::{Contrast, Levels, OnGrid};
use super::sample::Sample;
use crate::estimators::fit::Reason;
use crate::estimators::trust;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Ruling {
    /// It stays, and is no cause for doubt.
    Ordinary,
    /// It stays, but the user may want to know of it.
    Half,
    /// The fitted rule decides, but from odds that fall as it nears the share at which it stays.
    Cluster,
    /// The fitted rule decides, but from higher odds.
    Suspect,
    Gross,
}

/// `after_far_rows`: rows that were far out in many columns have gone, and this may be the rest.
pub fn ruling(sample: &Sample, c: &Contrast, after_far_rows: bool) -> Option<Ruling> {
    if is_trusted(c) {
        return Some(Ruling::Ordinary);
    }
    let is_distrusted = c.trusted.absence > DISTRUST_NATS;
    let levels = Levels::new(sample, c);
    let is_in_one_column = c.in_one_column > TAIL.in_few_columns;
    let on_grid = is_in_one_column
        .then(|| levels.place_on_the_grid())
        .flatten();
    if is_outnumbering(c)
        || (!is_distrusted && levels.is_a_step_from_the_body())
        || (!c.is_told() && on_grid == Some(OnGrid::NextLevel))
    {
        return Some(Ruling::Ordinary);
    }
    if is_gross(c) {
        return Some(Ruling::Gross);
    }
    if !is_distrusted
        && (levels.rests_on_a_limit() || is_a_common_point(c) || is_tail(c, after_far_rows))
    {
        return Some(Ruling::Ordinary);
    }
    if is_a_stray_clump(c) || breaks_the_correlations(c) {
        return Some(Ruling::Gross);
    }
    if (c.share > CLUSTER.share && is_a_cluster(c)) || is_a_shoulder(c) || is_a_burst(c) {
        return Some(Ruling::Half);
    }
    if on_grid == Some(OnGrid::Code) || bears_a_mark(c) || is_the_stated_share(c) {
        return Some(Ruling::Suspect);
    }
    (c.share > SMALL_GROUP && is_a_cluster(c)).then_some(Ruling::Cluster)
}

/// Whether the sample may have the majority wrong: about half of it is a speck within the rest.
pub fn is_too_close(c: &Contrast) -> bool {
    c.share > NEARLY_HALF && c.radius() < FAR_BEYOND.recip() && c.carrier.ties == 0.0
}

/// It holds its share of the trusted rows.
fn is_trusted(c: &Contrast) -> bool {
    let (hits, count) = (c.trusted.hits, c.trusted.count);
    match c.cut.valley > CLEAR_VALLEY {
        true => {
            trust::holds_its_share(hits, count, f64::from(c.share), f64::from(c.rows / c.share))
        }
        // A cut through an overlap takes some native rows with any group.
        false => {
            hits as f32 >= (c.share * count as f32).max(1.0) || c.trusted.absence < -TRUST_NATS
        }
    }
}

/// It has more rows than its body, which is a few heavy ones and so shows no spread.
fn is_outnumbering(c: &Contrast) -> bool {
    c.body.rows < FEW_ROWS && c.rows > c.body.rows
}

/// Far beyond all other rows and past an empty stretch, as whole rows or at one value of a column;
/// or so far out in many columns that no tail could be.
fn is_gross(c: &Contrast) -> bool {
    let as_rows = c.over_radius().max(c.radius()) > FAR_BEYOND && c.cut.valley > ln(FAR_BEYOND);
    let as_cells = c.carrier.is_stuck
        && (!c.carrier.rests_on_few || c.share > CLUSTER.share)
        && c.carrier.distance.min(c.cut.separation) > FAR_BEYOND;
    let as_a_ladder = c.in_few_columns < TAIL.in_few_columns && c.pull() > TAIL.gross_pull;
    as_rows || as_a_ladder || (as_cells && c.cut.valley > ln(FAR_BEYOND) / 2.0)
}

/// A point that a few discrete columns often meet at.
fn is_a_common_point(c: &Contrast) -> bool {
    let is_a_point = c.radius() < *CLUSTER.radii.start() && c.columns <= LEVELS.columns as f32;
    let is_common = c.carrier.ties > LEVELS.reached.sqrt() && c.support.off_grid < LEVELS.off_grid;
    !c.is_told() && is_a_point && is_common
}

/// A few rows of a small table, bunched past a doubling of the distance and far out on their line.
/// Natural tails seldom end so, and to be wrong about so few rows costs little.
fn is_a_stray_clump(c: &Contrast) -> bool {
    is_a_clump(c)
        && c.rows <= STRAYS.rows
        && STRAYS.shares.contains(&c.share)
        && c.cut.separation > STRAYS.separation
        && c.over_radius().max(c.radius()) > STRAYS.radii
}

/// Far from the body's subspace, and yet about its centre, so that to be wrong costs nothing.
fn breaks_the_correlations(c: &Contrast) -> bool {
    c.reason == Reason::Far
        && c.cut.separation > FAR_BEYOND
        && c.cut.valley > ln(TAIL.widest_valley)
        && c.cut.dip > DIP_NATS
        && c.squared_distance() * c.share.powi(2) < c.body.trace / c.table_rows
}

/// What published attacks leave, and real tables too seldom hold for the fitted rule to learn it:
/// copies of one row, a crowd or a spike in round noise, or a small copy of the body beyond its tail.
fn bears_a_mark(c: &Contrast) -> bool {
    let is_flat =
        |most: f32| c.columns >= MARKS.columns && c.rows >= FEW_ROWS && c.body.anisotropy < most;
    let has_a_dip = c.cut.dip > 2.0 * DIP_NATS;
    let is_a_crowd = has_a_dip && c.radius() < *CLUSTER.radii.start() && c.carrier.ties == 0.0;
    let is_a_spike =
        c.reason == Reason::Separated && c.lean < MARKS.lean && c.over_widest() > MARKS.distances.0;
    let is_a_copy = has_a_dip && MARKS.radii.contains(&c.radius()) && c.share < SMALL_GROUP;
    let is_a_pile = c.radius() < FAR_BEYOND.recip() && is_flat(f32::INFINITY);
    (is_a_crowd && (is_a_pile || is_flat(ROUND_NOISE.anisotropy.powi(2))))
        || (is_a_spike && is_flat(1.0) && c.share < SIGNATURE.share)
        || (is_a_copy && c.over_widest() > MARKS.distances.1)
}

/// A moved copy of the body, of the size that `eps` states, and farther out than a shoulder is.
fn is_the_stated_share(c: &Contrast) -> bool {
    c.budget
        .is_some_and(|(_, used)| MARKS.budget.contains(&used))
        && c.rows >= FEW_ROWS
        && MARKS.radii.contains(&c.radius())
        && c.lean < MARKS.lean
        && c.over_widest().min(c.cut.separation) > HALVES
}

fn is_a_clump(c: &Contrast) -> bool {
    c.cut.valley > LN_2 && c.cut.taper < TAIL.clump.0 && c.rows >= TAIL.clump.1
}

/// The rows thin out with no dip, in a few columns or in columns that lean that way without it.
fn is_tail(c: &Contrast, after_far_rows: bool) -> bool {
    // Amounts that crowd at zero skip such factors too, but then trail off.
    let trails_off = c.cut.taper > TAIL.longer_taper && c.cut.dip < DIP_NATS / 2.0;
    let is_apart = c.cut.valley > ln(TAIL.widest_valley) && c.rows >= FEW_ROWS / 2.0 && !trails_off;
    if c.cut.dip > DIP_NATS || is_apart || is_a_clump(c) {
        return false;
    }
    // Between a shoulder and a tail only many round columns, or the user, can tell.
    let is_narrow = c.columns <= FEW_CARRIERS as f32;
    let is_long = c.cut.taper > SHOULDER - c.rows.sqrt().recip();
    let is_skewed = c.lean > 2.0 * TAIL.lean && !c.is_told();
    let is_odd = c.support.off_grid > CLUSTER.off_grid || c.over_radius() > FAR_BEYOND / 2.0;
    // Independent columns have a tail each, and none that they share.
    let is_shared = c.is_in_round_noise() && c.over_radius() > TAIL.shared * c.radius();
    let is_modest = !is_shared
        && c.pull() < TAIL.pull
        && !(after_far_rows && is_odd && c.over_radius() > TAIL.after_far_rows);
    (is_narrow && !c.is_told())
        || (c.in_few_columns > TAIL.in_few_columns && (is_long || is_skewed))
        || (is_long && is_modest && c.lean > TAIL.lean)
}

/// One end of the body's own spread: near, with no dip before it, and not in flat noise.
fn is_a_shoulder(c: &Contrast) -> bool {
    c.cut.dip < SHOULDERS.dip
        && c.cut.valley < CLEAR_VALLEY
        && c.over_widest() < SHOULDERS.distance
        && c.body.anisotropy > SHOULDERS.anisotropy
        && MARKS.radii.contains(&c.radius())
        && c.support.off_grid < CLUSTER.off_grid
        && !c.is_told()
}

/// Rows that thin out with no dip, about a body that has heavy tails of its own: in a few columns,
/// or more widely than they have moved, as gradients of many sizes and returns do.
fn is_a_burst(c: &Contrast) -> bool {
    let is_scattered = c.radius() > MARKS.radii.end().max(c.over_radius())
        && c.body.kurtosis > BURSTS.kurtosis_if_scattered;
    c.cut.dip < DIP_NATS.max(BURSTS.dip * c.rows)
        && c.cut.valley < CLEAR_VALLEY
        && c.body.kurtosis > BURSTS.kurtosis
        && (c.in_few_columns > BURSTS.in_few_columns || is_scattered)
        && !c.is_told()
}

/// A large cluster like the rest of the table, and so as much its body as the rest is.
fn is_a_cluster(c: &Contrast) -> bool {
    let is_alike = c.columns < ROUND_NOISE.columns
        || (CLUSTER.radii.contains(&c.radius()) && c.support.off_grid < CLUSTER.off_grid);
    let own_distance = c.offset.gap / c.offset.variance.sqrt();
    let is_a_signature =
        own_distance > SIGNATURE.distance.max(SIGNATURE.narrower * c.over_widest());
    is_alike
        && c.over_widest() < CLUSTER.distance
        && !(is_a_signature && c.share < SIGNATURE.share)
        && !(c.is_in_round_noise() && (c.lean < MARKS.lean || c.cut.dip > DIP_NATS))
        && !c.is_told()
}
