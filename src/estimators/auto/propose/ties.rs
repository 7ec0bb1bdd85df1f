//! Pixels, counts and flags often rest at their column's common value. Rows that were shifted or
//! drowned in noise never do.

use super::super::lanes::{row, sums};
use super::super::rule::Line;
use super::{Lead, Search};
use crate::estimators::fit::Reason;

/// With fewer such cells in a row, on average, clean rows often have none.
const FEWEST_TIES: f32 = 3.0;

impl Search<'_> {
    /// No pass can count ties, so this is only for a sample that is the whole table.
    pub(super) fn untied(&self) -> Option<Lead> {
        let sample = self.sample;
        if !sample.whole || sample.largest_step == 0.0 {
            return None;
        }
        let constant = (0..sample.steps.len())
            .filter(|&j| sample.powers[1][j] == 0.0)
            .count() as f32;
        let ties = |z: &[f32]| constant - sums(z, z, |z, _| [f32::from(z == 0.0)])[0];
        let places: Vec<_> = (0..sample.weights.len())
            .map(|i| ties(row(&sample.cells, i)))
            .collect();
        let [total] = sums(&places, &sample.weights, |place, w| [-place * w]);
        (total > FEWEST_TIES * self.view.mass)
            .then(|| self.lead(Reason::Separated, Line::default(), places, 1.0))
    }
}
