//! The account of what was removed, what was doubted, and how suspect each row is.

use ndarray::Array1;

use super::group::{Group, Members};
use super::scene::Scene;
use super::table::Table;
use crate::error::Result;
use crate::estimators::fit::{Reason, Step};
use crate::estimators::frame::distance;
use crate::estimators::spectrum::weighted_mean;
use crate::exec::Exec;
use crate::rows::{Frame, Rows};

/// Distances take a pass each, so only so many doubts are reported, the strongest first.
const MOST_DOUBTS: usize = 8;

/// The user's rows, in which distances are measured.
pub struct Account<'a> {
    pub exec: &'a Exec,
    pub rows: &'a dyn Rows,
    pub frame: &'a Frame,
    pub estimate: &'a Array1<f64>,
}

impl Account<'_> {
    /// The non-finite rows, the gross ones, and then each group in turn.
    pub fn steps(&self, finite: &[bool], table: &Table, groups: &[Group]) -> Result<Vec<Step>> {
        let mut weights: Vec<_> = finite.iter().map(|&finite| f64::from(finite)).collect();
        let rows: Vec<_> = (0..finite.len()).filter(|&i| !finite[i]).collect();
        let mut steps = vec![Step {
            reason: Reason::NonFinite,
            weight: rows.len() as f64,
            rows,
            distance: f64::NAN,
            confidence: 1.0,
            columns: Vec::new(),
        }];
        let gross = (0..finite.len()).filter(|&i| table.norms[i].is_infinite());
        let gross = Members(gross.map(|i| (i, 1.0)).collect());
        let groups = groups.iter().map(|group| (group.reason, &group.members));
        for (reason, members) in [(Reason::Far, &gross)].into_iter().chain(groups) {
            steps.push(self.step(reason, members, &weights)?);
            members.remove_from(&mut weights);
        }
        steps.retain(|step| step.weight > 0.0);
        Ok(steps)
    }

    /// Those groups that still have most of their weight, and that an earlier one does not cover.
    pub fn doubts(&self, groups: &mut [Group], weights: &[f64]) -> Result<Vec<Step>> {
        groups.sort_by(|a, b| b.strength.total_cmp(&a.strength));
        let (mut uncovered, mut doubts) = (weights.to_vec(), Vec::new());
        for group in groups {
            let size: f64 = group
                .members
                .0
                .iter()
                .map(|&(_, loss)| f64::from(loss))
                .sum();
            if doubts.len() < MOST_DOUBTS && 2.0 * group.members.weight(&uncovered) > size {
                doubts.push(self.step(group.reason, &group.members, weights)?);
                group.members.remove_from(&mut uncovered);
            }
        }
        Ok(doubts)
    }

    fn step(&self, reason: Reason, members: &Members, weights: &[f64]) -> Result<Step> {
        let halved = members
            .0
            .iter()
            .filter(|&&(i, loss)| loss >= 0.5 && weights[i] > 0.0);
        let (rows, weight) = (halved.map(|&(i, _)| i).collect(), members.weight(weights));
        let mut step = Step {
            reason,
            rows,
            weight,
            distance: f64::NAN,
            confidence: f64::NAN,
            columns: Vec::new(),
        };
        if weight > 0.0 {
            let mut lost = vec![0.0; weights.len()];
            members
                .0
                .iter()
                .for_each(|&(i, loss)| lost[i] = weights[i] * f64::from(loss));
            let mean = weighted_mean(self.exec, self.rows, self.frame, &lost)?;
            step.distance = distance(mean.view(), self.estimate.view());
        }
        Ok(step)
    }
}

/// About 1 for an ordinary row: the root mean square of its Mahalanobis distance in the leading
/// subspace and its plain distance, each over the usual one. Lost weight adds to that, so that
/// rows without weight rank above all that kept theirs.
pub fn scores(table: &Table, scene: &Scene, weights: &[f64]) -> Vec<f64> {
    let (rank, usual) = (
        scene.whitening.nrows().max(1) as f64,
        scene.trace.max(f64::MIN_POSITIVE),
    );
    let score = |i: usize, leverage: f32| match table.norms[i].is_finite() {
        true => ((f64::from(leverage) / rank + f64::from(scene.radii[i]) / usual) / 2.0).sqrt(),
        false => f64::INFINITY,
    };
    let mut scores: Vec<_> = scene
        .leverages
        .iter()
        .copied()
        .enumerate()
        .map(|(i, x)| score(i, x))
        .collect();
    let kept = scores.iter().zip(weights).filter(|&(_, &w)| w >= 0.5);
    let highest = kept.fold(0.0, |highest, (&score, _)| score.max(highest));
    for (score, w) in scores.iter_mut().zip(weights).filter(|&(_, &w)| w < 1.0) {
        *score += 2.0 * highest * (1.0 - w);
    }
    scores
}
