//! How a group picks its rows, in a form that serves the sample and the whole table alike.

use ndarray::{Array1, Array2};

use super::histogram::{Cut, Histogram};
use super::lanes::{change, ln};

/// The rows of a table or a sample, in ascending order, each with the share of weight it loses.
pub type Losses = Vec<(usize, f32)>;

/// Losses this near 0 or 1 are rounded, so that most rows are kept or removed whole.
const NEGLIGIBLE_LOSS: f32 = 2e-3;
/// Rounds of expectation-maximisation.
const ROUNDS: usize = 40;
/// They place the edge to one part in 65,000 of the distance between the two means.
const BISECTIONS: usize = 16;
/// A mixture whose group leaves this range of the cut's size has found some other structure.
const PLAUSIBLE_SIZE: std::ops::Range<f32> = 0.3..1.5;

/// A row's place is `link(norm |z|^2 + direction . z + curvature |axes y - origin|^2 + constant)`,
/// where `y` is its projection on the leading subspace.
#[derive(Clone, Default)]
pub struct Line {
    pub norm: f32,
    pub direction: Option<Array1<f32>>,
    pub curvature: f32,
    pub axes: Array2<f32>,
    pub origin: Array1<f32>,
    pub constant: f32,
    pub link: Link,
}

#[derive(Clone, Copy, Default)]
pub enum Link {
    #[default]
    Plain,
    /// From a squared distance to a distance.
    Root,
    /// From a squared distance to minus its logarithm, once this has been added.
    Nearness(f32),
}

impl Link {
    pub fn apply(self, values: &mut [f32]) {
        match self {
            Self::Plain => {}
            Self::Root => change(values, |x| x.max(0.0).sqrt()),
            Self::Nearness(floor) => change(values, |x| -ln(x.max(0.0) + floor) / 2.0),
        }
    }
}

/// The share of its weight that a row loses, by its place: a step, or a logistic curve.
#[derive(Clone, Copy)]
pub struct Edge {
    pub at: f32,
    pub softness: f32,
}

impl Edge {
    pub fn sharp(at: f32) -> Self {
        Self { at, softness: 0.0 }
    }

    #[inline]
    pub fn loss(self, place: f32) -> f32 {
        if self.softness == 0.0 {
            return f32::from(place > self.at);
        }
        match 1.0 / (1.0 + ((self.at - place) / self.softness).exp()) {
            loss if loss > 1.0 - NEGLIGIBLE_LOSS => 1.0,
            loss if loss > NEGLIGIBLE_LOSS => loss,
            _ => 0.0,
        }
    }

    /// Turns places into losses.
    pub fn apply(self, places: &mut [f32]) {
        match self.softness == 0.0 {
            true => change(places, |x| f32::from(x > self.at)),
            false => places.iter_mut().for_each(|x| *x = self.loss(*x)),
        }
    }

    /// Where group and body overlap, a sharp cut would bias the mean. Each row then loses its
    /// chance of being in the group, under a mixture of two Gaussians that starts from the cut.
    pub fn soft(histogram: &Histogram, cut: &Cut) -> Option<Self> {
        let place = |i: usize| (histogram.bins[i].low + histogram.bins[i].high) / 2.0 - cut.at;
        let places: Vec<_> = (0..histogram.bins.len()).map(place).collect();
        let mut losses: Vec<_> = places.iter().map(|&x| f32::from(x > 0.0)).collect();
        let mut edge = None;
        for _ in 0..ROUNDS {
            let [body, group] = [false, true].map(|in_group| {
                let weight = |i: usize| {
                    histogram.bins[i].weight * if in_group { losses[i] } else { 1.0 - losses[i] }
                };
                let sum = |term: &dyn Fn(f32) -> f32| {
                    (0..places.len())
                        .map(|i| weight(i) * term(places[i]))
                        .sum::<f32>()
                };
                let size = sum(&|_| 1.0);
                let mean = sum(&|x| x) / size;
                (size, mean, sum(&|x| (x - mean).powi(2)) / size)
            });
            let density = |(size, mean, variance): (f32, f32, f32)| {
                let height = ln(size / variance.sqrt());
                move |x: f32| height - (x - mean).powi(2) / (2.0 * variance)
            };
            let (of_body, of_group) = (density(body), density(group));
            let odds = |x: f32| of_group(x) - of_body(x);
            if !(body.1 < group.1 && odds(body.1) < 0.0 && odds(group.1) > 0.0) {
                break;
            }
            let (mut low, mut high) = (body.1, group.1);
            for _ in 0..BISECTIONS {
                let middle = (low + high) / 2.0;
                *(if odds(middle) < 0.0 {
                    &mut low
                } else {
                    &mut high
                }) = middle;
            }
            let slope = (low - body.1) / body.2 + (group.1 - low) / group.2;
            let now = Self {
                at: low,
                softness: slope.recip(),
            };
            let settled = edge.is_some_and(|last: Self| {
                (last.at - cut.at - low).abs() < NEGLIGIBLE_LOSS * now.softness
            });
            losses
                .iter_mut()
                .zip(&places)
                .for_each(|(loss, &x)| *loss = now.loss(x));
            if settled || !PLAUSIBLE_SIZE.contains(&(group.0 / cut.size)) {
                break;
            }
            edge = Some(Self {
                at: low + cut.at,
                ..now
            });
        }
        edge
    }
}

/// A line and an edge, free of the look in which they were found.
pub struct Rule {
    /// Its `axes` are directions among the sample's columns.
    pub line: Line,
    pub edge: Edge,
    /// The sample's scale at the time.
    pub scale: Array1<f32>,
}
