//! Nearness to the probes about which rows crowd most sharply.

use ndarray::{Array2, Axis};

use super::super::constants::LEADS;
use super::super::lanes::{dot, map, row, row_mut, sums, update};
use super::super::rule::Link;
use super::{Lead, Search, largest};
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

/// Squared radii, as shares of a typical squared length: from copies to the whole table.
const RADII: [f32; 8] = [1e-3, 4e-3, 0.016, 0.06, 0.12, 0.25, 0.5, 1.0];

/// The place in `RADII` of twice the radius at place `i`.
fn wider(i: usize) -> usize {
    i + 1 + usize::from(RADII[i + 1] < 3.0 * RADII[i])
}

impl Search<'_> {
    pub(super) fn crowds(&self, leverages: &[f32]) -> Vec<Lead> {
        let (places, weights) = (&self.view.whitened.places, &self.sample.weights);
        let rank = places.nrows();
        if rank < 2 {
            return Vec::new();
        }
        let distances = |points: &Array2<f32>| {
            let mut lines = matmul(points.view(), places.view());
            for j in 0..lines.nrows() {
                let own = dot(row(points, j), row(points, j));
                update(row_mut(&mut lines, j), leverages, |x, length| {
                    length - 2.0 * x + own
                });
            }
            lines
        };
        let probes = places
            .select(Axis(1), &self.view.probes)
            .t()
            .as_standard_layout()
            .into_owned();
        let lines = distances(&probes);
        // In a smooth density twice the radius holds many times the rows, and about a crowd hardly more.
        let sharpest = |j: usize| {
            let radii = RADII.map(|share| share * rank as f32);
            let counts = sums(row(&lines, j), weights, |x, w| {
                radii.map(|radius| if x < radius { w } else { 0.0 })
            });
            let merit = |i: usize| {
                (counts[i] - 2.0).max(0.0) * (counts[i] / counts[wider(i)].max(1.0)).powi(2)
            };
            let i = (0..RADII.len() - 2)
                .max_by(|&a, &b| merit(a).total_cmp(&merit(b)))
                .expect("there are radii");
            (
                merit(i) * leverages[self.view.probes[j]].min(rank as f32),
                radii[i],
            )
        };
        let (merits, radii): (Vec<_>, Vec<_>) = (0..lines.nrows()).map(sharpest).unzip();
        let mut chosen: Vec<usize> = Vec::new();
        for j in largest(&merits, merits.len()) {
            let new = chosen
                .iter()
                .all(|&i| lines[[i, self.view.probes[j]]] > 2.0 * radii[i]);
            if merits[j] > 0.0 && new && chosen.len() < LEADS {
                chosen.push(j);
            }
        }
        let centre = |j: usize| {
            let members = map(
                row(&lines, j),
                weights,
                |x, w| if x < radii[j] { w } else { 0.0 },
            );
            let size: f32 = members.iter().sum();
            (0..rank).map(move |axis| dot(row(places, axis), &members) / size)
        };
        let centres = chosen.iter().flat_map(|&j| centre(j)).collect();
        let centres =
            Array2::from_shape_vec((chosen.len(), rank), centres).expect("a row for each");
        let lines = distances(&centres);
        let link = Link::Nearness(RADII[0] * rank as f32);
        let lead = |j: usize| {
            let (line, _) = self.about(&Array2::eye(rank), &centres.row(j).to_owned(), link);
            self.lead(Reason::Tight, line, row(&lines, j).to_vec(), 0.0)
        };
        (0..chosen.len()).map(lead).collect()
    }
}
