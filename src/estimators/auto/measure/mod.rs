//! The same few numbers for every group, however it was found. The other rows are its *body*, and
//! its *offset* is the line from their mean to its own.

mod body;
mod cells;
mod levels;
mod list;
mod offset;
mod trusted;

use ndarray::{Array1, Array2, Axis, s};

use super::constants::{FEW_CARRIERS, ROUND_NOISE, SAMPLE_ROWS};
use super::histogram::Cut;
use super::lanes::{dot, map, row, row_mut, sums, update};
use super::propose::{Group, Search, largest};
use super::sample::Sample;
use crate::error::Result;
use crate::estimators::fit::Reason;
use body::Body;
pub use body::Terms;
use cells::{Carrier, Picked, Support};
pub use levels::{Levels, OnGrid};
pub use list::Measures;
pub use offset::Offset;
use trusted::Trusted;

/// A group beside its body.
pub struct Contrast {
    pub reason: Reason,
    pub cut: Cut,
    /// Its share of the weight, the rows that it is worth as evidence, and those of the table.
    pub share: f32,
    pub rows: f32,
    pub table_rows: f32,
    pub columns: f32,
    pub offset: Offset,
    /// The share of the squared offset that lies in its largest column, and in the largest few.
    pub in_one_column: f32,
    pub in_few_columns: f32,
    /// The group's mean squared distance from its own mean.
    pub trace: f32,
    pub body: Body,
    pub picked: Picked,
    /// The column with the largest offset, and all columns.
    pub carrier: Carrier,
    pub support: Support,
    /// The body's skewness towards the group, in the columns that carry it.
    pub lean: f32,
    pub trusted: Trusted,
    /// What is left of `eps`, as a share of the table, and the group's size over that.
    pub budget: Option<(f32, f32)>,
}

/// A group's weights and its body's, with the sum of each.
pub struct Split<'a> {
    own: &'a [f32],
    others: &'a [f32],
    size: f32,
    rest: f32,
}

pub fn contrasts(search: &Search, terms: &Terms, groups: &[Group]) -> Result<Vec<Contrast>> {
    let (sample, mass, count) = (search.sample, search.view.mass, groups.len());
    if count == 0 {
        return Ok(Vec::new());
    }
    let (inside, outside) = weights(sample, groups);
    let sizes = Array1::from_shape_fn(count + 1, |j| {
        sums(row(&inside, j), row(&inside, j), |w, _| [w])[0]
    });
    let mut offsets = sample.combine(inside.view())? / sizes.view().insert_axis(Axis(1));
    let mean = offsets.row(count).to_owned();
    offsets.slice_collapse(s![..count, ..]);
    for (mut offset, size) in offsets.rows_mut().into_iter().zip(&sizes) {
        offset.zip_mut_with(&mean, |x, mean| *x = (*x - mean) * mass / (mass - size));
    }
    let (lines, bodies) = (sample.project(offsets.view())?, terms.summed(&outside));
    let contrast = |(j, group): (usize, &Group)| {
        let split = Split {
            own: row(&inside, j),
            others: row(&outside, j),
            size: sizes[j],
            rest: mass - sizes[j],
        };
        let body_mean = &mean - &(&offsets.row(j) * (split.size / mass));
        let offset = Offset::new(
            search,
            group,
            &split,
            row(&offsets, j),
            &body_mean,
            row(&lines, j),
        );
        let body = Body::new(search, &split, row(&bodies, j), &body_mean, &offset);
        Contrast::new(search, group, &split, offset, body, body_mean)
    };
    Ok(groups.iter().enumerate().map(contrast).collect())
}

/// Each group's weights, and last those of all rows; and each body's.
fn weights(sample: &Sample, groups: &[Group]) -> (Array2<f32>, Array2<f32>) {
    let (weights, count) = (&sample.weights, groups.len());
    let mut inside = Array2::zeros((count + 1, weights.len()));
    let mut outside = Array2::zeros((count, weights.len()));
    for (j, group) in groups.iter().enumerate() {
        let (own, rest, cut) = (
            row_mut(&mut inside, j),
            row_mut(&mut outside, j),
            group.cut.at,
        );
        own.copy_from_slice(weights);
        update(
            own,
            &group.lead.places,
            |w, x| if x > cut { w } else { 0.0 },
        );
        rest.copy_from_slice(weights);
        update(rest, own, |w, own| w - own);
    }
    row_mut(&mut inside, count).copy_from_slice(weights);
    (inside, outside)
}

impl Contrast {
    fn new(
        search: &Search,
        group: &Group,
        split: &Split,
        offset: Offset,
        body: Body,
        body_mean: Array1<f32>,
    ) -> Self {
        let (sample, view, vector) = (search.sample, search.view, &offset.vector);
        let squares = map(vector, vector, |x, _| x * x / offset.squared);
        let carriers = largest(&squares, FEW_CARRIERS);
        let from_centre = &body_mean + &ndarray::aview1(vector) - &view.centre;
        let picked = Picked::new(&view.order, &group.members);
        let chance = 1.0 / group.rows + 1.0 / split.rest;
        let body_mean = body_mean.as_slice().expect("contiguous");
        let table_rows = view.mass.min(SAMPLE_ROWS.0 as f32);
        Self {
            reason: group.lead.reason,
            cut: group.cut,
            share: split.size / view.mass,
            rows: group.rows,
            table_rows,
            columns: sample.dimension.max(1) as f32,
            in_one_column: squares[carriers[0]],
            in_few_columns: carriers.iter().map(|&j| squares[j]).sum(),
            trace: (dot(split.own, &view.radii) / split.size - from_centre.dot(&from_centre))
                .max(0.0),
            carrier: picked.carrier(sample, carriers[0], vector[carriers[0]]),
            support: picked.support(sample, &view.some_columns, body_mean, vector, chance),
            lean: picked.lean(sample, vector),
            trusted: Trusted::new(sample, group, split.size / view.mass, &offset),
            budget: search
                .expected
                .map(|left| (left / sample.total, split.size / left)),
            picked,
            offset,
            body,
        }
    }

    pub fn is_told(&self) -> bool {
        self.budget.is_some() || self.trusted.count > 0
    }

    /// The squared length of the offset, less what chance gives.
    pub fn squared_distance(&self) -> f32 {
        (self.offset.squared - self.body.trace * (1.0 / self.rows + 1.0 / self.body.rows)).max(0.0)
    }

    /// That length over the body's widest deviation, and over its radius.
    pub fn over_widest(&self) -> f32 {
        (self.squared_distance() / self.body.widest).sqrt()
    }

    pub fn over_radius(&self) -> f32 {
        (self.squared_distance() / self.body.trace).sqrt()
    }

    /// How far it moves the mean, in the body's radii.
    pub fn pull(&self) -> f32 {
        self.share * self.over_radius()
    }

    /// The group's radius over the body's.
    pub fn radius(&self) -> f32 {
        (self.trace / self.body.trace).sqrt()
    }

    /// The variance of all rows along the offset.
    pub fn mixed_variance(&self) -> f32 {
        self.offset.mixed_variance(self.share)
    }

    /// Whether the body has about one variance in every direction, in enough columns to tell.
    pub fn is_in_round_noise(&self) -> bool {
        self.columns >= ROUND_NOISE.columns && self.body.anisotropy < ROUND_NOISE.anisotropy
    }
}
