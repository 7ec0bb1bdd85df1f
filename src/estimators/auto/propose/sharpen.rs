//! A line on which a group's last members show better: Fisher's blend of the place along its
//! offset and the squared distance from that axis.

use ndarray::aview1;

use super::super::lanes::{map, sums};
use super::super::measure::Offset;
use super::super::rule::Line;
use super::{Group, Lead, Search};
use crate::estimators::fit::Reason;

/// The distance from the axis is used if it separates at least this part as well as the offset.
const WORTHWHILE: f32 = 0.1;

impl Search<'_> {
    pub fn sharpened(&self, group: &Group, offset: &Offset) -> Lead {
        let (view, weights) = (self.view, &self.sample.weights);
        let direction = &aview1(&offset.vector) / offset.squared.sqrt();
        let cut = group.cut.at;
        let own = map(
            weights,
            &group.lead.places,
            |w, x| {
                if x > cut { w } else { 0.0 }
            },
        );
        let others = map(weights, &own, |w, own| w - own);
        let means = |values: &[f32]| {
            [&others, &own]
                .map(|w| sums(values, w, |x, w| [w * x, w]))
                .map(|[sum, size]| sum / size)
        };
        let [along, own_along] = means(&offset.places);
        // Moving along the offset changes the distance too, and that part is no news.
        let shift = direction.dot(&view.centre) - offset.origin;
        let slope = along + own_along - 2.0 * shift;
        let across = map(&view.radii, &offset.places, |radius, x| radius - slope * x);
        let [wide, own_wide] = means(&across);
        let spread =
            |values: &[f32], mean: f32| sums(values, &others, |x, w| [w * (x - mean).powi(2)])[0];
        let gains = [
            (own_along - along) / spread(&offset.places, along),
            (own_wide - wide) / spread(&across, wide),
        ];
        let helps = gains[1] * (own_wide - wide) > WORTHWHILE * gains[0] * (own_along - along);
        let norm = Some(gains[1] / gains[0])
            .filter(|norm| helps && gains[0] > 0.0 && norm.is_finite())
            .unwrap_or(0.0);
        let factor = 1.0 - norm * slope;
        let line = Line {
            norm,
            direction: Some(&direction * factor - &view.centre * (2.0 * norm)),
            constant: norm * view.centre.dot(&view.centre) - factor * offset.origin,
            ..Line::default()
        };
        let resolution = self
            .sample
            .resolution(direction.as_slice().expect("contiguous"));
        self.lead(
            Reason::Separated,
            line,
            map(&offset.places, &across, |x, across| x + norm * across),
            resolution,
        )
    }
}
