//! Cheap searches for lines on which a group may stand apart. They judge nothing.

mod columns;
mod crowds;
mod far;
mod lopsided;
mod sharpen;
mod ties;

use std::rc::Rc;

use super::constants::{
    CANDIDATES, CLEAR_VALLEY, FAR_BEYOND, FEW_ROWS, HALVES, NATS, SAME, SHARPER,
};
use super::histogram::{Cut, Histogram};
use super::lanes::{above, ln, sums};
use super::rule::Line;
use super::sample::{Projection, Sample, squared_lengths};
use crate::error::Result;
use crate::estimators::fit::Reason;

/// Groups that share less than this part of their rows are different ones.
const APART: f32 = 0.2;
/// A cut within this share of the size that `eps` states is twice as promising.
const AS_STATED: f32 = 0.2;
/// The upper end of a skewed line holds so much of the weight, and looks separated.
const SKEWED_SHARE: f32 = 0.3;
/// A crowd has at least so many rows, since a row is always near itself, however heavy it is.
const SMALLEST_CROWD: f32 = 3.0;
/// Among cuts with no valley the more separated come first: each deviation, up to the second
/// number of them, is worth the first.
const WORTH_OF_SEPARATION: (f32, f32) = (0.02, 10.0);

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

    /// Whether few of its rows are in `other`.
    pub fn is_apart_from(&self, other: &Self) -> bool {
        (self.shared(other) as f32) < APART * self.count() as f32
    }

    /// Whether it is another group than `known`, or a clearly better cut of it.
    pub fn adds_to(&self, known: &Self) -> bool {
        !self.is_like(known, SHARPER.same) || self.promise() > SHARPER.gain * known.promise()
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
    let z = ((body - 1.0).max(0.0) * (cut.separation.powi(2) / body).ln_1p()).sqrt();
    count * (z * z / 2.0 + ln((std::f32::consts::TAU.sqrt() * z + 1.0) * count / rows) - 1.0)
}

fn promise(cut: &Cut) -> f32 {
    let (worth, most) = WORTH_OF_SEPARATION;
    (cut.valley + worth * cut.separation.min(most)) * cut.size / (cut.size + FEW_ROWS)
}

pub struct Search<'a> {
    pub sample: &'a Sample<'a>,
    pub view: &'a Projection,
    /// No group may weigh as much as this.
    pub room: f32,
    /// The weight that `eps` says may still be corrupted.
    pub expected: Option<f32>,
    /// Whether rows have gone that were far out in many columns.
    pub after_far_rows: bool,
    /// What is added to every group's fitted log-odds.
    pub suspicion: f32,
}

impl Search<'_> {
    /// The most promising distinct groups of all searches.
    pub fn propose(&self) -> Result<Vec<Group>> {
        let leverages = squared_lengths(&self.view.whitened.places);
        let mut leads = self.lopsided(&leverages);
        leads.extend(self.far(&leverages)?);
        leads.extend(self.crowds(&leverages));
        leads.extend(self.stuck_columns());
        leads.extend(self.untied());
        let mut groups = self.cut(leads, SAME);
        if self.view.basis.nrows() == 1 && self.sample.dimension > 1 {
            // Round noise hides no group that only a measure could tell.
            groups.retain(|group| {
                group.cut.valley > CLEAR_VALLEY / 2.0 || group.lead.reason == Reason::Far
            });
        }
        Ok(groups)
    }

    /// The groups on these lines that are not `alike`, the most promising first.
    pub fn cut(&self, leads: Vec<Lead>, alike: f32) -> Vec<Group> {
        let mut cuts = Vec::new();
        for lead in leads.into_iter().map(Rc::new) {
            let warned = self.expected.and_then(|size| lead.histogram.cut_for(size));
            let all = lead
                .cuts
                .iter()
                .copied()
                .chain(warned.filter(|cut| cut.size < self.room));
            let telling = all
                .filter(|cut| self.stands_apart(lead.reason, cut))
                .filter(|cut| surprise(cut, cut.size, self.view.mass) > NATS);
            cuts.extend(telling.map(|cut| (cut, lead.clone())));
        }
        let priority = |cut: &Cut| {
            let fits = self
                .expected
                .is_some_and(|size| (cut.size / size - 1.0).abs() < AS_STATED);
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
            let lonely = lead.reason == Reason::Tight && rows < SMALLEST_CROWD;
            let group = Group {
                lead,
                cut,
                members,
                rows,
            };
            if group.count() > 0
                && !lonely
                && surprise(&cut, rows, self.view.mass) > NATS
                && !groups.iter().any(|other| group.is_like(other, alike))
            {
                groups.push(group);
            }
        }
        groups
    }

    /// Distances are skewed in any table, so a large group on such a line needs a valley.
    fn stands_apart(&self, reason: Reason, cut: &Cut) -> bool {
        let needs_a_valley = match reason {
            Reason::Tight => true,
            Reason::Far => cut.size > SKEWED_SHARE * self.view.mass && cut.separation < FAR_BEYOND,
            _ => false,
        };
        cut.valley > CLEAR_VALLEY / 2.0 || (cut.separation > HALVES && !needs_a_valley)
    }

    pub fn lead(&self, reason: Reason, line: Line, mut places: Vec<f32>, resolution: f32) -> Lead {
        line.link.apply(&mut places);
        let histogram =
            Histogram::new(&places, &self.sample.weights, &self.view.probes, resolution);
        Lead {
            reason,
            line,
            places,
            cuts: histogram.cuts(self.room).collect(),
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
