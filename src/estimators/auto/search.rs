//! Propose, measure and weigh, again and again, until no group is worth removing.

use ndarray::Array2;

use super::constants::{BEYOND_DOUBT, CLEAR_VALLEY, DOUBTFUL, FEW_ROWS, LEADS, LOOKS};
use super::measure::{Measured, Terms, compare, measure};
use super::measures::Measures;
use super::prepare::Sample;
use super::projection::Projection;
use super::propose::{Group, Search, largest};
use super::rule::{Edge, Losses, Rule};
use super::task::Task;
use super::weigh::{Judge, confidence, is_too_close};
use crate::error::Result;
use crate::estimators::fit::Reason;
use crate::linalg::dense::matmul;

pub struct Finding {
    pub reason: Reason,
    pub confidence: f32,
    pub rule: Rule,
    /// In the sample.
    pub losses: Losses,
}

#[derive(Default)]
pub struct Verdict {
    pub removed: Vec<Finding>,
    pub doubted: Vec<Finding>,
    pub is_too_close: bool,
    /// The rows that are left, unless they are all equal.
    pub view: Option<Projection>,
}

/// Takes groups off `sample`.
pub fn search(task: &Task, sample: &mut Sample, judge: &dyn Judge) -> Result<Verdict> {
    let least = (task.least_after_groups() / task.prior.total * (1.0 - 1e-6)) as f32 * sample.total;
    let (least, eps) = (
        least.max(0.500_01 * sample.total),
        task.eps.map(|eps| eps as f32),
    );
    let (mut verdict, mut basis) = (Verdict::default(), None::<Array2<f32>>);
    for look in 0..=LOOKS {
        task.exec.check()?;
        sample.refresh();
        verdict.view = Projection::new(sample, basis.as_ref().map(|basis| basis.view()))?;
        let Some(view) = verdict
            .view
            .as_ref()
            .filter(|view| look < LOOKS && view.mass > 3.5 && view.mass > least + 1e-3)
        else {
            break;
        };
        let (total, spent) = (sample.total, sample.total - view.mass);
        let search = Search {
            sample,
            view,
            room: view.mass - total / 2.0,
            expected: eps.map(|eps| (eps * total - spent).max(0.1 * eps * total).max(0.5)),
        };
        let (measured, mut odds) = weighed(&search, judge)?;
        put_the_clearest_first(&measured, &mut odds);
        verdict.is_too_close |= measured.iter().any(|m| is_too_close(&m.measures));
        let finding = |j: usize| Finding::new(&search, &measured[j].group, odds[j]);
        judge.observe(&sample.weights, &measures(&measured), &|j| {
            finding(j).losses
        })?;

        // A group distorts the measures of the others, so only small ones go with the likeliest.
        let (mut taken, mut mass) = (Vec::<&Group>::new(), view.mass);
        let removed_before = verdict.removed.len();
        verdict.doubted.clear();
        for j in largest(&odds, odds.len()) {
            let group = &measured[j].group;
            if taken
                .iter()
                .any(|other| 5 * other.shared(group) > group.count())
                || confidence(odds[j]) < DOUBTFUL
            {
                continue;
            }
            let goes = odds[j] > 0.0
                && (mass == view.mass || (odds[j] > BEYOND_DOUBT && 10.0 * group.cut.size < mass));
            if !goes && mass < view.mass {
                continue;
            }
            let finding = finding(j);
            let lost: f32 = finding
                .losses
                .iter()
                .map(|&(i, loss)| sample.weights[i] * loss)
                .sum();
            if goes && mass - lost > least {
                mass -= lost;
                verdict.removed.push(finding);
            } else {
                verdict.doubted.push(finding);
                // There was no room for it, and there may be for a closer cut.
                if goes {
                    continue;
                }
            }
            taken.push(group);
        }
        if verdict.removed.len() == removed_before {
            break;
        }
        for finding in &verdict.removed[removed_before..] {
            sample.remove(finding.losses.iter().copied());
        }
        basis = verdict.view.take().map(|view| view.basis);
    }
    Ok(verdict)
}

/// Every group of one look, with its odds. The likeliest are proposed again on a sharper line.
fn weighed(search: &Search, judge: &dyn Judge) -> Result<(Vec<Measured>, Vec<f32>)> {
    let terms = Terms::new(search);
    let mut measured = measure(search, &terms, search.propose()?)?;
    compare(&mut measured);
    let odds = judge.odds(&measures(&measured))?;
    let likeliest = largest(&odds, LEADS).into_iter().filter(|&j| {
        odds[j] > -2.0 * BEYOND_DOUBT && measured[j].group.cut.valley < 3.0 * CLEAR_VALLEY
    });
    let leads: Vec<_> = likeliest.map(|j| measured[j].sharpened(search)).collect();
    let known: Vec<_> = measured.iter().map(|m| m.group.clone()).collect();
    let mut groups = search.cut(leads, &[], 0.95);
    groups.retain(|group| {
        known
            .iter()
            .all(|other| !group.is_like(other, 0.97) || group.promise() > 1.2 * other.promise())
    });
    groups.truncate(LEADS);
    if groups.is_empty() {
        return Ok((measured, odds));
    }
    measured.extend(measure(search, &terms, groups)?);
    compare(&mut measured);
    let odds = judge.odds(&measures(&measured))?;
    Ok((measured, odds))
}

/// Of several cuts that all condemn the likeliest group, one in a deep valley errs least.
/// The smallest of those goes, since a later look can take more but gives none back.
fn put_the_clearest_first(measured: &[Measured], odds: &mut [f32]) {
    let group = |j: usize| &measured[j].group;
    for likeliest in largest(odds, 1) {
        let smaller = |&j: &usize| group(j).count() <= group(likeliest).count();
        let alike = |&j: &usize| odds[j] > BEYOND_DOUBT && group(j).is_like(group(likeliest), 0.6);
        let clearer = |&a: &usize, &b: &usize| group(a).promise().total_cmp(&group(b).promise());
        let cuts = (0..odds.len()).filter(smaller).filter(alike);
        let clearest = cuts.clone().max_by(clearer).unwrap_or(likeliest);
        let as_clear =
            |&j: &usize| group(j).cut.valley > CLEAR_VALLEY.max(group(clearest).cut.valley / 2.0);
        let closest = cuts.filter(as_clear).min_by_key(|&j| group(j).count());
        odds.swap(likeliest, closest.unwrap_or(clearest));
    }
}

fn measures(measured: &[Measured]) -> Vec<Measures> {
    measured.iter().map(|m| m.measures).collect()
}

impl Finding {
    fn new(search: &Search, group: &Group, odds: f32) -> Self {
        let (lead, cut) = (&group.lead, &group.cut);
        let overlaps =
            lead.reason == Reason::Separated && cut.valley < CLEAR_VALLEY && cut.size > FEW_ROWS;
        let soft = overlaps.then(|| Edge::soft(&lead.histogram, cut)).flatten();
        let edge = soft.unwrap_or(Edge::sharp(cut.at));
        let rows = (0..lead.places.len()).filter(|&i| search.sample.weights[i] > 0.0);
        let losses = rows
            .map(|i| (i, edge.loss(lead.places[i])))
            .filter(|&(_, loss)| loss > 0.0);
        let mut line = lead.line.clone();
        if !line.axes.is_empty() {
            line.axes = matmul(line.axes.view(), search.view.basis.view());
        }
        Self {
            reason: if soft.is_some() {
                Reason::Overlapping
            } else {
                lead.reason
            },
            confidence: confidence(odds),
            rule: Rule {
                line,
                edge,
                scale: search.sample.scale.clone(),
            },
            losses: losses.collect(),
        }
    }
}
