//! The account of what was removed and what was doubted.

use ndarray::Array1;

use super::constants::GROSS;
use super::converged::certify;
use super::extend::{Found, apply};
use super::net::Outcome;
use super::rule::Losses;
use super::sample::{Projection, Sample};
use super::search::Verdict;
use super::task::Task;
use crate::error::Result;
use crate::estimators::fit::{Fit, Reason, Step, carrying_columns};
use crate::estimators::frame::distance;
use crate::estimators::spectrum::weighted_mean;
use crate::rows::Breach;

/// As many as a user will read.
const MOST_DOUBTS: usize = 3;
/// The fence's rows are told column by column, if that makes no more steps than this.
const MOST_FENCE_STEPS: usize = 8;

/// A step's reason and confidence, and what it takes.
type Taken<'a> = ((Reason, f32), &'a Losses);

/// The search was skipped, so the sample is drawn only for the sake of the account.
pub fn of_a_quiet_table(task: &Task, mean: Array1<f64>) -> Result<Fit> {
    if !task.weigh_rows {
        return Ok(Fit {
            eps_is_refuted: task.eps_is_refuted,
            ..Fit::of(mean)
        });
    }
    let mut sample = Sample::draw(task, task.prior.count)?;
    sample.refresh();
    let verdict = Verdict {
        view: Projection::new(&sample, None)?,
        ..Verdict::default()
    };
    account(task, &Found::unsearched(sample, verdict), Outcome::of(mean))
}

pub fn account(task: &Task, found: &Found, outcome: Outcome) -> Result<Fit> {
    let (given, n) = (&task.given, task.table.shape().0);
    let mut fit = Fit {
        mean: outcome.mean,
        converged: outcome.converged,
        eps_is_refuted: task.eps_is_refuted,
        ..Fit::default()
    };
    if !task.weigh_rows {
        return Ok(fit);
    }

    let in_rows = |step: Step| Step {
        weight: step.weight / given.total * n as f64,
        ..step
    };
    let mut kept: Vec<_> = (0..n).map(|i| f64::from(given.is_finite(i))).collect();
    fit.steps.push(Step {
        reason: Reason::NonFinite,
        rows: given.non_finite().collect(),
        weight: given.total - given.usable,
        distance: f64::NAN,
        confidence: 1.0,
        columns: Vec::new(),
    });
    fit.steps.retain(|step| !step.rows.is_empty());
    let (fenced, groups) = (fenced(task), found.verdict.removed.iter());
    let labels = [(Reason::Far, 1.0)].into_iter();
    let labels = labels.chain(groups.map(|group| (group.reason, group.confidence)));
    let fenced = fenced
        .iter()
        .map(|(reason, losses)| ((*reason, 1.0), losses));
    for taken in fenced.chain(labels.zip(&found.left.losses)) {
        if task.certify {
            fit.steps
                .extend(step(task, found, &fit.mean, taken, &kept)?);
        }
        taken
            .1
            .iter()
            .for_each(|&(i, loss)| kept[i] *= 1.0 - f64::from(loss));
    }
    fit.steps = fit
        .steps
        .into_iter()
        .chain(outcome.steps)
        .map(in_rows)
        .collect();
    if let Some(filtered) = &outcome.filtered {
        task.prior
            .rows()
            .for_each(|i| kept[i] = filtered[i] / given.weight(i));
    }

    if task.certify {
        let doubted = &found.verdict.doubted[..found.verdict.doubted.len().min(MOST_DOUBTS)];
        if !doubted.is_empty() {
            let losses = apply(task, &found.sample, doubted, GROSS * GROSS, true)?.losses;
            let labels = doubted.iter().map(|group| (group.reason, group.confidence));
            for taken in labels.zip(&losses[1..]) {
                fit.doubts
                    .extend(step(task, found, &fit.mean, taken, &kept)?.map(in_rows));
            }
        }
        let weights: Vec<_> = (0..n).map(|i| kept[i] * given.weight(i)).collect();
        let (top, is_small) = certify(task, found, &weights)?;
        fit.converged &= is_small;
        fit.top_eigenvalue = Some(top);
    }
    fit.weights = kept;
    Ok(fit)
}

/// The rows that are wild in most columns, and then the others by their first wild column.
fn fenced(task: &Task) -> Vec<(Reason, Losses)> {
    let d = task.table.shape().1;
    let column = |breach: &Breach| (2 * breach.cells as usize <= d).then_some(breach.column);
    let mut rows: Vec<_> = task.fenced.iter().map(|b| (column(b), b.row)).collect();
    rows.sort_unstable();
    if rows.chunk_by(|a, b| a.0 == b.0).count() > MOST_FENCE_STEPS {
        rows.iter_mut()
            .for_each(|(column, _)| *column = column.and(Some(0)));
        rows.sort_unstable();
    }
    let step = |rows: &[(Option<u32>, usize)]| {
        let reason = rows[0].0.map_or(Reason::Far, |_| Reason::Separated);
        (reason, rows.iter().map(|&(_, i)| (i, 1.0)).collect())
    };
    rows.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}

/// `kept` is the share of its weight that each row had before. One pass.
fn step(
    task: &Task,
    found: &Found,
    estimate: &Array1<f64>,
    ((reason, confidence), losses): Taken,
    kept: &[f64],
) -> Result<Option<Step>> {
    if losses.iter().all(|&(i, _)| kept[i] == 0.0) {
        return Ok(None);
    }
    let (mut lost, frame) = (vec![0.0; kept.len()], &found.sample.frame);
    for &(i, loss) in losses {
        lost[i] = task.given.weight(i) * kept[i] * f64::from(loss);
    }
    let mean = weighted_mean(task.exec, task.table, frame, &lost)?;
    let halved = losses
        .iter()
        .filter(|&&(i, loss)| loss >= 0.5 && kept[i] > 0.0);
    let gains = found.sample.scaled_frame(&found.sample.scale).gain;
    Ok(Some(Step {
        reason,
        rows: halved.map(|&(i, _)| i).collect(),
        weight: lost.iter().sum(),
        distance: distance(mean.view(), estimate.view()),
        confidence: f64::from(confidence),
        columns: carrying_columns(&((&mean / 2.0 - estimate / 2.0) * gains)),
    }))
}
