//! The rows along a group's offset.

use ndarray::{Array1, aview1};

use super::super::constants::FEWEST_ROWS;
use super::super::lanes::{dot, map, sums, update};
use super::super::propose::{Group, Search};
use super::Split;

/// Under two rows' worth, a group has no other member to place a row by.
const TWO_ROWS: f32 = 1.9;
/// The least variance, as a share of the squared offset. Precision.
const LEAST_VARIANCE: f32 = 1e-12;

pub struct Offset {
    /// From the body's mean to the group's, and its squared length.
    pub vector: Vec<f32>,
    pub squared: f32,
    /// Each row's place along it, in the sample's units. The body's mean is at `origin` before the
    /// places are centred on it.
    pub places: Vec<f32>,
    pub origin: f32,
    /// The body's mean place, and how much farther the group's is.
    pub body_place: f32,
    pub gap: f32,
    /// The body's variance, with what a natural jump explains.
    pub variance: f32,
    /// The body's skewness, and its kurtosis over a Gaussian's.
    pub skew: f32,
    pub kurtosis: f32,
}

impl Offset {
    /// `line` is each row's product with `vector`.
    pub fn new(
        search: &Search,
        group: &Group,
        split: &Split,
        vector: &[f32],
        body_mean: &Array1<f32>,
        line: &[f32],
    ) -> Self {
        let &Split {
            own,
            others,
            size,
            rest,
        } = split;
        let squared = dot(vector, vector).max(f32::MIN_POSITIVE);
        let (origin, length) = (aview1(vector).dot(body_mean), squared.sqrt());
        // Each row is placed on the offset of the other rows, so its own noise is no separation.
        let pulls = map(own, others, |own, other| {
            own / (size - own).max(own).max(f32::MIN_POSITIVE) - other / rest
        });
        let is_alone = group.rows < TWO_ROWS;
        let mut places = map(line, &pulls, |x, pull| {
            (x - origin) / length
                * (1.0
                    + if pull >= 1.0 && is_alone {
                        0.0
                    } else {
                        pull.max(0.0)
                    })
        });
        let noise = map(&pulls, &search.view.radii, |pull, radius| {
            pull * radius / length
        });
        update(&mut places, &noise, |x, noise| x - noise);

        let (body_place, own_place) = (dot(&places, others) / rest, dot(&places, own) / size);
        let [second, third, fourth] = sums(&places, others, |x, w| {
            let x = (x - body_place) / length;
            [w * x * x, w * x * x * x, w * x * x * x * x]
        })
        .map(|sum| f64::from(sum / rest));
        let resolution = search.sample.resolution(vector) / length;
        let variance = (second as f32 + LEAST_VARIANCE) * squared + resolution.powi(2);
        // A few rows may be close along any one line by chance.
        let typical =
            dot(others, &search.view.radii) / rest / (search.sample.dimension as f32).max(rest);
        let variance = variance + typical * (FEWEST_ROWS / rest).powi(2);
        let second = second.max(f64::from(LEAST_VARIANCE));
        Self {
            vector: vector.to_vec(),
            squared,
            origin: origin / length,
            body_place,
            gap: own_place - body_place,
            variance: variance.max(f32::MIN_POSITIVE),
            skew: (third / (second * second.sqrt())) as f32,
            kurtosis: (fourth / (3.0 * second * second)) as f32,
            places,
        }
    }

    /// Of body and group together, if the group has this `share`.
    pub fn mixed_variance(&self, share: f32) -> f32 {
        self.variance + share * (1.0 - share) * self.gap * self.gap
    }
}
