//! The columns that are most nearly two clumps, further apart than a natural jump.

use ndarray::Array1;

use super::super::constants::{FEW_ROWS, LEADS};
use super::super::rule::Line;
use super::{Lead, Search, largest};
use crate::estimators::fit::Reason;

/// Clumps that are narrower than this part of their distance are no better for it. Precision.
const SHARPEST: f64 = 1e-3;

impl Search<'_> {
    pub(super) fn stuck_columns(&self) -> Vec<Lead> {
        let sample = self.sample;
        let shape = |j: usize| {
            let ((skew, kurtosis), variance) = (sample.shape(j), f64::from(sample.variance(j)));
            // Pearson's inequality is tight for two points, and the excess is the spread about them.
            let share = 1.0 / (4.0 + skew * skew);
            let blur = 4.0 * f64::from(sample.steps[j]).powi(2) / variance / share;
            let excess = (kurtosis - skew * skew - 1.0).max(0.0) + blur;
            let rows = share * f64::from(self.view.mass);
            let merit =
                rows / (rows + f64::from(FEW_ROWS)) / (share * excess.sqrt() + SHARPEST) * share;
            (
                if merit > 0.0 { merit as f32 } else { 0.0 },
                (skew + f64::EPSILON * f64::from(sample.powers[0][j])).signum() as f32,
            )
        };
        let (merits, signs): (Vec<_>, Vec<_>) = (0..sample.steps.len()).map(shape).unzip();
        let lead = |j: usize| {
            let mut direction = Array1::zeros(merits.len());
            direction[j] = signs[j];
            let resolution = sample.resolution(direction.as_slice().expect("contiguous"));
            let line = Line {
                direction: Some(direction),
                ..Line::default()
            };
            self.lead(
                Reason::Separated,
                line,
                sample
                    .cells
                    .column(j)
                    .iter()
                    .map(|z| z * signs[j])
                    .collect(),
                resolution,
            )
        };
        let chosen = largest(&merits, if sample.dimension > 1 { LEADS } else { 0 });
        chosen
            .into_iter()
            .filter(|&j| merits[j] > 0.0)
            .map(lead)
            .collect()
    }
}
