//! Cheap searches for lines on which a group may stand apart. They judge nothing.

use std::rc::Rc;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::constants::{CANDIDATES, CLEAR_VALLEY, CLIP, FEW_ROWS, HALVES, LEADS, NATS, SAME};
use super::histogram::{Cut, Histogram};
use super::lanes::{above, dot, ln, map, row, row_mut, sums, update};
use super::prepare::Sample;
use super::projection::{Projection, Whitened, normalise, squared_lengths};
use super::rule::{Line, Link};
use crate::error::Result;
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

/// A line, with every row's place on it.
pub struct Lead {
    pub reason: Reason,
    pub line: Line,
    pub places: Vec<f32>,
    pub histogram: Histogram,
    cuts: Vec<Cut>,
}

/// The rows beyond a cut.
#[derive(Clone)]
pub struct Group {
    pub lead: Rc<Lead>,
    pub cut: Cut,
    /// One bit for each row that is in it and has weight.
    pub members: Vec<u64>,
    /// The rows that it is worth as evidence, which are fewer than its size if a few are heavy.
    pub rows: f32,
}

impl Group {
    pub fn count(&self) -> u32 {
        self.shared(self)
    }

    pub fn shared(&self, other: &Self) -> u32 {
        self.members
            .iter()
            .zip(&other.members)
            .map(|(a, b)| (a & b).count_ones())
            .sum()
    }

    pub fn is_like(&self, other: &Self, level: f32) -> bool {
        let shared = self.shared(other);
        shared as f32 >= level * (self.count() + other.count() - shared) as f32
    }

    /// How clearly it stands apart on its own line.
    pub fn promise(&self) -> f32 {
        promise(&self.cut)
    }
}

/// About minus the log of the chance that so many of `rows` Gaussian rows lie so far out.
fn surprise(cut: &Cut, count: f32, rows: f32) -> f32 {
    // A body of few rows may be narrow by luck, so the distance is read as Student's t.
    let body = rows - cut.size;
    let z = ((body - 1.0).max(0.0) * (cut.separation.min(1e6).powi(2) / body).ln_1p()).sqrt();
    count * (z * z / 2.0 + ln((2.5 * z + 1.0) * count / rows) - 1.0)
}

fn promise(cut: &Cut) -> f32 {
    (cut.valley + 0.02 * cut.separation.min(10.0)) * cut.size / (cut.size + FEW_ROWS)
}

pub struct Search<'a> {
    pub sample: &'a Sample<'a>,
    pub view: &'a Projection,
    /// No group may weigh as much as this.
    pub room: f32,
    /// The weight that `eps` says may still be corrupted.
    pub expected: Option<f32>,
}

impl Search<'_> {
    /// The most promising distinct groups of all searches.
    pub fn propose(&self) -> Result<Vec<Group>> {
        let leverages = squared_lengths(&self.view.whitened.places);
        let mut leads = self.lopsided(&leverages);
        leads.extend(self.far(&leverages)?);
        leads.extend(self.crowds(&leverages));
        leads.extend(self.stuck_columns());
        let mut groups = self.cut(leads, &[], SAME);
        if self.view.basis.nrows() == 1 && self.sample.dimension > 1 {
            // Round noise hides no group that only a measure could tell.
            groups.retain(|group| {
                group.cut.valley > CLEAR_VALLEY / 2.0 || group.lead.reason == Reason::Far
            });
        }
        Ok(groups)
    }

    /// The groups on these lines that are unlike the `known` ones, the most promising first.
    pub fn cut(&self, leads: Vec<Lead>, known: &[Group], alike: f32) -> Vec<Group> {
        let mut cuts = Vec::new();
        for lead in leads.into_iter().map(Rc::new) {
            let warned = self.expected.and_then(|size| lead.histogram.cut_for(size));
            let all = lead
                .cuts
                .iter()
                .copied()
                .chain(warned.filter(|cut| cut.size < self.room));
            let telling = all
                .filter(|cut| cut.separation > HALVES || cut.valley > CLEAR_VALLEY / 2.0)
                .filter(|cut| surprise(cut, cut.size, self.view.mass) > NATS);
            cuts.extend(telling.map(|cut| (cut, lead.clone())));
        }
        let priority = |cut: &Cut| {
            let fits = self
                .expected
                .is_some_and(|size| (cut.size / size - 1.0).abs() < 0.2);
            promise(cut) * if fits { 2.0 } else { 1.0 }
        };
        cuts.sort_by(|a, b| priority(&b.0).total_cmp(&priority(&a.0)));
        let mut groups: Vec<Group> = Vec::new();
        for (cut, lead) in cuts {
            if groups.len() == CANDIDATES {
                break;
            }
            let members = above(&lead.places, cut.at, &self.sample.weights);
            let [squares] = sums(&lead.places, &self.sample.weights, |x, w| {
                [if x > cut.at { w * w } else { 0.0 }]
            });
            let rows = cut.size.min(cut.size * cut.size / squares);
            // A row is always near itself, however heavy it is.
            let lonely = lead.reason == Reason::Tight && rows < 3.0;
            let group = Group {
                lead,
                cut,
                members,
                rows,
            };
            if group.count() > 0
                && !lonely
                && surprise(&cut, rows, self.view.mass) > NATS
                && !known
                    .iter()
                    .chain(&groups)
                    .any(|other| group.is_like(other, alike))
            {
                groups.push(group);
            }
        }
        groups
    }

    pub fn lead(&self, reason: Reason, line: Line, mut places: Vec<f32>, resolution: f32) -> Lead {
        line.link.apply(&mut places);
        let histogram = Histogram::new(&places, &self.sample.weights, resolution);
        Lead {
            reason,
            line,
            places,
            cuts: histogram.cuts(self.room).collect(),
            histogram,
        }
    }

    /// Projection pursuit. Contamination that moves the mean is lopsided, so a climb up the
    /// skewness finds it even below the clean rows' top eigenvalue.
    fn lopsided(&self, leverages: &[f32]) -> Vec<Lead> {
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
        for _ in 0..3 {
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

    /// Distance from the centre, from the leading subspace, and within it in view of the correlations.
    fn far(&self, leverages: &[f32]) -> Result<Vec<Lead>> {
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
            // What is left after a subtraction in single precision may be mere rounding.
            leads.push(self.lead(
                Reason::Far,
                line,
                residuals,
                step.max(0.01 * view.typical.sqrt()),
            ));
        }
        if view.whitened.axes.nrows() > 1 {
            // Concentration steps (Rousseeuw and Van Driessen), since far rows mask each other.
            let (mut distances, mut inner) = (leverages.to_vec(), None);
            for _ in 0..2 {
                let limit = Histogram::new(&distances, &sample.weights, 0.0)
                    .quantile(0.6 * view.mass + k as f32 / 2.0);
                let weights = map(&distances, &sample.weights, |x, w| {
                    if x <= limit { w } else { 0.0 }
                });
                let fitted = Whitened::new(&view.whitened.places, &weights, 0.01)?;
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
    fn about(&self, axes: &Array2<f32>, point: &Array1<f32>, link: Link) -> (Line, Vec<f32>) {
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

    /// Nearness to the probes about which rows crowd most sharply.
    fn crowds(&self, leverages: &[f32]) -> Vec<Lead> {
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
            let radii =
                [1e-3, 4e-3, 0.016, 0.06, 0.12, 0.25, 0.5, 1.0].map(|share| share * rank as f32);
            let counts = sums(row(&lines, j), weights, |x, w| {
                radii.map(|radius| if x < radius { w } else { 0.0 })
            });
            let merit = |i: usize| {
                (counts[i] - 2.0).max(0.0)
                    * (counts[i] / counts[i + 1 + usize::from(i > 2)].max(1.0)).powi(2)
            };
            let i = (0..6)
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
        let link = Link::Nearness(1e-3 * rank as f32);
        let lead = |j: usize| {
            let (line, _) = self.about(&Array2::eye(rank), &centres.row(j).to_owned(), link);
            self.lead(Reason::Tight, line, row(&lines, j).to_vec(), 0.0)
        };
        (0..chosen.len()).map(lead).collect()
    }

    /// The columns that are most nearly two clumps, further apart than a natural jump.
    fn stuck_columns(&self) -> Vec<Lead> {
        let sample = self.sample;
        let shape = |j: usize| {
            let [mean, second, third, fourth] =
                [0, 1, 2, 3].map(|k| f64::from(sample.powers[k][j]));
            let variance = second - mean * mean;
            let skew =
                (third - 3.0 * mean * second + 2.0 * mean.powi(3)) / (variance * variance.sqrt());
            let kurtosis = (fourth - 4.0 * mean * third + 6.0 * mean * mean * second
                - 3.0 * mean.powi(4))
                / (variance * variance);
            // Pearson's inequality is tight for two points, and the excess is the spread about them.
            let share = 1.0 / (4.0 + skew * skew);
            let blur = 4.0 * f64::from(sample.steps[j]).powi(2) / variance / share;
            let excess = (kurtosis - skew * skew - 1.0).max(0.0) + blur;
            let rows = share * f64::from(self.view.mass);
            let merit =
                rows / (rows + f64::from(FEW_ROWS)) / (share * excess.sqrt() + 1e-3) * share;
            (
                if merit > 0.0 { merit as f32 } else { 0.0 },
                (skew + 1e-9 * mean).signum() as f32,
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

/// The positions of the `count` largest values, the largest first.
pub fn largest(values: &[f32], count: usize) -> Vec<usize> {
    let mut best: Vec<usize> = Vec::with_capacity(count + 1);
    for (i, &value) in values.iter().enumerate() {
        if best.len() < count || best.last().is_some_and(|&last| value > values[last]) {
            best.insert(best.partition_point(|&j| values[j] >= value), i);
            best.truncate(count);
        }
    }
    best
}
