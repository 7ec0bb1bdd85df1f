//! The fitted rule: from a group's measures to the odds that it should go.

use super::fitted::{CALIBRATION, CONSTANTS, SIGNS, WEIGHTS};
use super::lanes::ln;
use super::measure::Measures;
use crate::error::Result;

/// Gives each group the log-odds that removing it does less harm than keeping it.
pub trait Judge: Sync {
    fn odds(&self, measures: &[Measures]) -> Result<Vec<f32>>;

    /// Shows the groups of one look to whoever fits the rule: each row's weight among `rows` of the
    /// table, and each group's measures and losses.
    #[cfg(feature = "training")]
    fn observe(
        &self,
        _rows: &[usize],
        _weights: &[f32],
        _groups: &[(Measures, super::Losses)],
    ) -> Result<()> {
        Ok(())
    }

    #[cfg(feature = "training")]
    fn is_observing(&self) -> bool {
        false
    }
}

/// The rule of `fitted.rs`: the strongest sign that a group is foreign, against the best excuse.
pub struct Fitted;

impl Judge for Fitted {
    fn odds(&self, measures: &[Measures]) -> Result<Vec<f32>> {
        let odds = |measures: &Measures| {
            let mut parts = CONSTANTS;
            for (value, (_, weights)) in measures.0.iter().zip(WEIGHTS) {
                parts
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(part, weight)| *part += weight * value);
            }
            let (signs, excuses) = parts.split_at(SIGNS);
            soft_maximum(signs) - soft_maximum(excuses)
        };
        Ok(measures.iter().map(odds).collect())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rule_was_fitted_to_these_measures() {
        let names: Vec<_> = WEIGHTS.iter().map(|(name, _)| *name).collect();
        assert_eq!(names, Measures::NAMES);
    }
}
