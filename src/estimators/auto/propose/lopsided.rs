//! Projection pursuit. Contamination that moves the mean is lopsided, so a climb up the skewness
//! finds it even below the clean rows' top eigenvalue.

use ndarray::{Array2, Axis, concatenate, s};

use super::super::constants::{CLIP, LEADS, SAME};
use super::super::lanes::{dot, map, row, row_mut, sums, update};
use super::super::rule::Line;
use super::super::sample::normalise;
use super::{Lead, Search, largest, promise};
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

/// Steps of the climb. It converges quadratically, as FastICA does.
const CLIMBS: usize = 3;

impl Search<'_> {
    pub(super) fn lopsided(&self, leverages: &[f32]) -> Vec<Lead> {
        let (white, weights) = (&self.view.whitened, &self.sample.weights);
        let rank = white.axes.nrows();
        // The principal axes, and the line from the trusted rows to the mean, are tried as they are.
        let mut fixed = Array2::eye(rank).slice_move(s![..rank.min(LEADS), ..]);
        if let Some(trusted) = white
            .places
            .slice(s![.., self.sample.trusted.clone()])
            .mean_axis(Axis(1))
        {
            let variances = white.axes.map_axis(Axis(1), |axis| axis.dot(&axis).recip());
            for direction in [-&trusted * variances, -trusted] {
                fixed.push_row(direction.view()).expect("equal lengths");
            }
            normalise(&mut fixed);
        }
        let outlying = white.places.select(
            Axis(1),
            &largest(&map(leverages, weights, |x, w| x * w.min(1.0)), LEADS),
        );
        let mut climbers = concatenate![Axis(0), Array2::eye(rank), outlying.t()]
            .as_standard_layout()
            .into_owned();
        normalise(&mut climbers);
        for _ in 0..CLIMBS {
            climbers = self.pull(&climbers, |_, x| x.clamp(-CLIP, CLIP).powi(2));
        }
        let lines = matmul(climbers.view(), white.places.view());
        let skew = |j: usize| {
            sums(row(&lines, j), weights, |x, w| {
                [w * x.clamp(-CLIP, CLIP).powi(3)]
            })[0]
        };
        let skews: Vec<_> = (0..lines.nrows()).map(skew).collect();
        let mut chosen: Vec<usize> = Vec::new();
        for j in largest(&skews, skews.len()) {
            let new = chosen
                .iter()
                .all(|&i| dot(row(&climbers, i), row(&climbers, j)) < SAME);
            if new && chosen.len() <= LEADS {
                chosen.push(j);
            }
        }

        let mut leads = self.along(&fixed);
        let opposite: Vec<_> = leads.iter().map(|lead| lead.opposite(self.room)).collect();
        leads.extend(opposite);
        leads.extend(self.along(&climbers.select(Axis(0), &chosen)));
        // Fisher's discriminant between each line's best group and the rest.
        let best = |lead: &Lead| {
            lead.cuts
                .iter()
                .copied()
                .max_by(|a, b| promise(a).total_cmp(&promise(b)))
        };
        let mut cuts: Vec<_> = leads
            .iter()
            .filter_map(|lead| Some((best(lead)?, lead)))
            .collect();
        cuts.sort_by(|a, b| promise(&b.0).total_cmp(&promise(&a.0)));
        cuts.truncate(if rank > 1 { LEADS } else { 0 });
        let mut members = Array2::zeros((cuts.len(), weights.len()));
        for (j, (cut, lead)) in cuts.iter().enumerate() {
            row_mut(&mut members, j).copy_from_slice(&map(&lead.places, weights, |x, w| {
                if x > cut.at { w } else { 0.0 }
            }));
        }
        let mut sharper = matmul(members.view(), white.places.t());
        normalise(&mut sharper);
        leads.extend(self.along(&sharper));
        leads
    }

    /// For each whitened direction `j`, the direction of the rows' mean under `say(j, place)`.
    fn pull(&self, directions: &Array2<f32>, say: impl Fn(usize, f32) -> f32) -> Array2<f32> {
        let places = &self.view.whitened.places;
        let mut lines = matmul(directions.view(), places.view());
        for j in 0..lines.nrows() {
            update(row_mut(&mut lines, j), &self.sample.weights, |x, w| {
                w * say(j, x)
            });
        }
        let mut pulled = matmul(lines.view(), places.t());
        normalise(&mut pulled);
        pulled
    }

    fn along(&self, directions: &Array2<f32>) -> Vec<Lead> {
        let (view, white) = (self.view, &self.view.whitened);
        let within = matmul(directions.view(), white.axes.view());
        let (places, full) = (
            matmul(within.view(), view.coordinates.view()),
            matmul(within.view(), view.basis.view()),
        );
        let lead = |j: usize| {
            let line = Line {
                constant: -full.row(j).dot(&view.centre),
                direction: Some(full.row(j).to_owned()),
                ..Line::default()
            };
            self.lead(
                Reason::Separated,
                line,
                row(&places, j).to_vec(),
                self.sample.resolution(row(&full, j)),
            )
        };
        (0..directions.nrows()).map(lead).collect()
    }
}

impl Lead {
    fn opposite(&self, room: f32) -> Self {
        let histogram = self.histogram.mirrored();
        Self {
            reason: self.reason,
            line: Line {
                direction: self.line.direction.as_ref().map(|direction| -direction),
                constant: -self.line.constant,
                ..Line::default()
            },
            places: self.places.iter().map(|x| -x).collect(),
            cuts: histogram.cuts(room).collect(),
            histogram,
        }
    }
}
