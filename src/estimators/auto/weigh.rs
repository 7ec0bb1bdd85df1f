//! From a group's measures to the odds that it should go.

use super::constants::{CLEAR_VALLEY, FAR_BEYOND, FEW_ROWS, NATS, NEARLY_HALF, ROUND_NOISE};
use super::fitted::{CALIBRATION, CONSTANTS, SIGNS, WEIGHTS};
use super::lanes::{ln, row, sums};
use super::measures::Measures;
use super::prepare::Sample;
use super::projection::Projection;
use super::rule::Losses;
use crate::error::Result;

/// Gives each group the log-odds that removing it does less harm than keeping it.
pub trait Judge: Sync {
    fn odds(&self, measures: &[Measures]) -> Result<Vec<f32>>;

    /// Shows the groups of one look to whoever fits the rule.
    fn observe(
        &self,
        _weights: &[f32],
        _measures: &[Measures],
        _losses: &dyn Fn(usize) -> Losses,
    ) -> Result<()> {
        Ok(())
    }
}

/// The rule of `fitted.rs`: the strongest sign that a group is foreign, against the best excuse.
pub struct Fitted;

impl Judge for Fitted {
    fn odds(&self, measures: &[Measures]) -> Result<Vec<f32>> {
        let odds = |measures: &Measures| {
            let mut parts = CONSTANTS;
            for (value, (_, weights)) in measures.values().into_iter().zip(WEIGHTS) {
                parts
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(part, weight)| *part += weight * value);
            }
            let (signs, excuses) = parts.split_at(SIGNS);
            amended(soft_maximum(signs) - soft_maximum(excuses), measures)
        };
        Ok(measures.iter().map(odds).collect())
    }
}

/// What the fitted cases hold too seldom to teach, or no fit may overrule.
fn amended(odds: f32, measures: &Measures) -> f32 {
    let told = measures.budget > 0.0 || measures.trusted_mean > 0.0;
    // The trusted rows hold their share of it, or nothing speaks against the column's own habits.
    if measures.untrusted < -NATS || (!told && is_natural(measures)) {
        return odds.min(-NATS);
    }
    if is_gross(measures) {
        return odds.max(NATS);
    }
    odds + ROUND_NOISE * in_round_noise(measures)
}

/// From 0 to 1: whether the body is smooth, round noise, in which the group is a crowd or a spike.
fn in_round_noise(m: &Measures) -> f32 {
    let can_tell = m.discreteness < 0.25 && m.few_rows == 0.0 && m.columns > 2.0;
    let stands_out = m.spike > 0.1 || (m.is_tight > 0.0 && m.rows > ln(FEW_ROWS));
    f32::from(can_tell && stands_out) * (2.0 * m.roundness).min(1.0)
}

/// What clean tables are known to hold, and the fitted rule does not always spare.
fn is_natural(m: &Measures) -> bool {
    let next_level = m.discreteness > 0.9 && m.concentration > 0.8 && m.beyond_column < ln(2.0);
    let common_row = m.is_tight > 0.0 && m.ties > 0.2 && m.outside == 0.0;
    let long_side = m.share > NEARLY_HALF && m.roundness < 0.5 && m.valley < CLEAR_VALLEY;
    // The step from a common value to the next leaves a valley of its own.
    let tail = m.few_columns > 0.5 && m.valley < CLEAR_VALLEY * (1.0 + 2.0 * m.discreteness);
    next_level || common_row || long_side || tail
}

/// Whether the sample may have the majority wrong: about half of it is a speck within the rest.
pub fn is_too_close(measures: &Measures) -> bool {
    measures.share > NEARLY_HALF && measures.tighter > ln(FAR_BEYOND) && measures.ties == 0.0
}

/// Far beyond all other rows and past an empty stretch: as whole rows, or at one value of a column.
fn is_gross(measures: &Measures) -> bool {
    let far = ln(FAR_BEYOND);
    let as_rows = measures
        .over_radius
        .max(measures.wider)
        .min(measures.valley);
    as_rows.max(measures.stuck.min(measures.separation)) > far
}

fn soft_maximum(values: &[f32]) -> f32 {
    let most = values.iter().copied().fold(f32::MIN, f32::max);
    most + ln(values.iter().map(|value| (value - most).exp()).sum())
}

/// The chance that most of a group with these log-odds is bad.
pub fn confidence(odds: f32) -> f32 {
    let (slope, constant) = CALIBRATION;
    1.0 / (1.0 + (-slope * odds - constant).exp())
}

/// Whether the mean of the trusted rows is farther from that of the kept rows than chance allows
/// (Laurent and Massart's bound for Gaussian rows).
pub fn reference_disagrees(sample: &Sample, view: Option<&Projection>) -> bool {
    if sample.trusted.is_empty() {
        return false;
    }
    let ([means, squares, ..], count) = (&sample.powers, sample.trusted.len() as f32);
    let trace = sums(means, squares, |mean, square| {
        [(square - mean * mean).max(0.0)]
    })[0]
        + sample.largest_step.powi(2);
    // One cell from a long tail is no disagreement.
    let offset = |j: usize| {
        let reach = NATS
            * (squares[j] - means[j].powi(2))
                .max(trace / means.len() as f32)
                .sqrt()
                .max(f32::MIN_POSITIVE);
        sample
            .trusted
            .clone()
            .map(|i| (row(&sample.cells, i)[j] - means[j]).clamp(-reach, reach))
            .sum::<f32>()
            / count
    };
    let squared: f32 = (0..means.len()).map(|j| offset(j).powi(2)).sum();
    let top = view.map_or(0.0, Projection::top_variance).min(trace);
    let bound = trace + 2.0 * (NATS * top * trace).sqrt() + 2.0 * NATS * top;
    squared > bound * (1.0 / count + 1.0 / sample.mass())
        || (trace == 0.0 && sample.trusted.clone().any(|i| sample.norms[i] > 0.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_was_fitted_to_these_measures() {
        let names: Vec<_> = WEIGHTS.iter().map(|(name, _)| *name).collect();
        assert_eq!(names, Measures::NAMES);
    }
}
