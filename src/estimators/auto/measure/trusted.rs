//! What the trusted rows say of a group.

use super::super::lanes::ln;
use super::super::propose::Group;
use super::super::sample::Sample;
use super::Offset;

/// A cut through an overlap leaves a foreign group about this part of a native one's trusted rows.
const LEAK: f32 = 1.0 / 8.0;
/// No trusted row counts as more deviations than this outside body and group.
const CLIP: f32 = 3.0;

pub struct Trusted {
    pub count: usize,
    /// Those within the group.
    pub hits: usize,
    /// Log-odds that the group is foreign: by how few those are, and by where their mean lies.
    pub absence: f32,
    pub mean: f32,
}

impl Trusted {
    pub fn new(sample: &Sample, group: &Group, share: f32, offset: &Offset) -> Self {
        let (rows, count) = (sample.trusted.clone(), sample.trusted.len());
        let hits = group.lead.places[rows.clone()]
            .iter()
            .filter(|&&x| x > group.cut.at)
            .count();
        let miss = ln((1.0 - LEAK * share) / (1.0 - share));
        let reach = CLIP * offset.variance.sqrt();
        let clipped = |x: &f32| {
            (x - offset.body_place)
                .max(-reach)
                .min(offset.gap.max(0.0) + reach)
        };
        let seen = offset.places[rows].iter().map(clipped).sum::<f32>() / count.max(1) as f32;
        let if_native = (seen - share * offset.gap).powi(2) / offset.mixed_variance(share);
        Self {
            count,
            hits,
            absence: hits as f32 * ln(LEAK) + (count - hits) as f32 * miss,
            mean: count as f32 / 2.0 * (if_native - seen * seen / offset.variance),
        }
    }
}
