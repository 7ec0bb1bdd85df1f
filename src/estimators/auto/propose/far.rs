//! Distance from the centre, from the leading subspace, and within it in view of the correlations.

use ndarray::{Array1, Array2};

use super::super::histogram::Histogram;
use super::super::lanes::{map, row};
use super::super::rule::{Line, Link};
use super::super::sample::{Whitened, squared_lengths};
use super::{Lead, Search};
use crate::error::Result;
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

/// What a subtraction in single precision leaves of this share of a typical length may be rounding.
const RESIDUAL_ROUNDING: f32 = 0.01;
/// The concentration steps, and the share of the rows that each keeps: the clean ones, up to 40% bad.
const CONCENTRATIONS: usize = 2;
const INNER_SHARE: f32 = 0.6;
/// Added to the inner rows' whitened variances, since most may be equal along a direction.
const RIDGE: f64 = 0.01;

impl Search<'_> {
    pub(super) fn far(&self, leverages: &[f32]) -> Result<Vec<Lead>> {
        let (view, sample) = (self.view, self.sample);
        let (k, step) = (view.basis.nrows(), sample.largest_step / 2.0);
        let outward = Line {
            norm: 1.0,
            direction: Some(-2.0 * &view.centre),
            constant: view.centre.dot(&view.centre),
            link: Link::Root,
            ..Line::default()
        };
        let mut leads = vec![self.lead(Reason::Far, outward.clone(), view.radii.clone(), step)];
        if k < sample.dimension {
            let residuals = map(
                &view.radii,
                &squared_lengths(&view.coordinates),
                |all, within| all - within,
            );
            let line = Line {
                curvature: -1.0,
                axes: Array2::eye(k),
                origin: view.basis.dot(&view.centre),
                ..outward
            };
            leads.push(self.lead(
                Reason::Far,
                line,
                residuals,
                step.max(RESIDUAL_ROUNDING * view.typical.sqrt()),
            ));
        }
        if view.whitened.axes.nrows() > 1 {
            // Concentration steps (Rousseeuw and Van Driessen), since far rows mask each other.
            let (mut distances, mut inner) = (leverages.to_vec(), None);
            for _ in 0..CONCENTRATIONS {
                let limit = Histogram::new(&distances, &sample.weights, &view.probes, 0.0)
                    .quantile(INNER_SHARE * view.mass + k as f32 / 2.0);
                let weights = map(&distances, &sample.weights, |x, w| {
                    if x <= limit { w } else { 0.0 }
                });
                let fitted = Whitened::new(&view.whitened.places, &weights, RIDGE)?;
                distances = squared_lengths(&fitted.places);
                inner = Some(fitted);
            }
            let inner = inner.expect("a step was taken");
            let (line, resolution) = self.about(&inner.axes, &inner.mean, Link::Root);
            leads.push(self.lead(
                Reason::Far,
                line,
                distances,
                resolution.into_iter().fold(0.0, f32::max),
            ));
        }
        Ok(leads)
    }

    /// The squared distance from a whitened `point`, along whitened `axes`, and their resolutions.
    pub(super) fn about(
        &self,
        axes: &Array2<f32>,
        point: &Array1<f32>,
        link: Link,
    ) -> (Line, Vec<f32>) {
        let (view, white) = (self.view, &self.view.whitened);
        let within = matmul(axes.view(), white.axes.view());
        let full = matmul(within.view(), view.basis.view());
        let line = Line {
            curvature: 1.0,
            origin: axes.dot(point) + within.dot(&white.mean) + full.dot(&view.centre),
            axes: within,
            link,
            ..Line::default()
        };
        (
            line,
            (0..full.nrows())
                .map(|j| self.sample.resolution(row(&full, j)))
                .collect(),
        )
    }
}
