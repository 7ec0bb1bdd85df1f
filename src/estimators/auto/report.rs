//! The account of what was removed and what was doubted, and the certificate.

use ndarray::Array1;

use super::constants::GROSS;
use super::extend::{Found, apply};
use super::net::Outcome;
use super::rule::Losses;
use super::task::Task;
use crate::error::Result;
use crate::estimators::certificate;
use crate::estimators::fit::{Fit, Reason, Step, carrying_columns};
use crate::estimators::frame::distance;
use crate::estimators::reduce::Reduced;
use crate::estimators::spectrum::weighted_mean;

/// As many as a user will read.
const MOST_DOUBTS: usize = 3;

pub fn account(task: &Task, found: &Found, outcome: Outcome) -> Result<Fit> {
    let (prior, n) = (&task.prior, task.table.shape().0);
    let mut fit = Fit {
        mean: outcome.mean,
        weights: Vec::new(),
        top_eigenvalue: None,
        converged: outcome.converged,
        steps: Vec::new(),
        doubts: Vec::new(),
        reference_disagrees: false,
    };
    if !task.weigh_rows {
        return Ok(fit);
    }

    let in_rows = |step: Step| Step {
        weight: step.weight / prior.total * n as f64,
        ..step
    };
    let mut kept: Vec<_> = (0..n).map(|i| f64::from(prior.is_finite(i))).collect();
    fit.steps.push(Step {
        reason: Reason::NonFinite,
        rows: prior.non_finite().collect(),
        weight: prior.total - prior.usable,
        distance: f64::NAN,
        confidence: 1.0,
        columns: Vec::new(),
    });
    fit.steps.retain(|step| !step.rows.is_empty());
    let groups = found
        .verdict
        .removed
        .iter()
        .map(|group| (group.reason, group.confidence));
    for (label, losses) in [(Reason::Far, 1.0)]
        .into_iter()
        .chain(groups)
        .zip(&found.left.losses)
    {
        if task.certify {
            fit.steps
                .extend(step(task, found, &fit.mean, label, losses, &kept)?);
        }
        losses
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
        prior
            .rows()
            .for_each(|i| kept[i] = filtered[i] / prior.weight(i));
    }

    if task.certify {
        let doubted = &found.verdict.doubted[..found.verdict.doubted.len().min(MOST_DOUBTS)];
        if !doubted.is_empty() {
            let losses = apply(task, &found.sample, doubted, GROSS * GROSS, true)?.losses;
            for (group, losses) in doubted.iter().zip(&losses[1..]) {
                let label = (group.reason, group.confidence);
                fit.doubts
                    .extend(step(task, found, &fit.mean, label, losses, &kept)?.map(in_rows));
            }
        }
        let weights: Vec<_> = (0..n).map(|i| kept[i] * prior.weight(i)).collect();
        let (top, gain) = certify(task, found, &weights)?;
        // The search saw a sample and a subspace, and the certificate has seen everything.
        fit.converged &=
            top == 0.0 || !top.is_normal() || top * gain * gain <= 2.0 * outcome.tolerated;
        fit.top_eigenvalue = Some(top);
    }
    fit.weights = kept;
    Ok(fit)
}

/// `kept` is the share of its weight that each row had before. One pass.
fn step(
    task: &Task,
    found: &Found,
    estimate: &Array1<f64>,
    (reason, confidence): (Reason, f32),
    losses: &Losses,
    kept: &[f64],
) -> Result<Option<Step>> {
    if losses.iter().all(|&(i, _)| kept[i] == 0.0) {
        return Ok(None);
    }
    let (mut lost, frame) = (vec![0.0; kept.len()], &found.sample.frame);
    for &(i, loss) in losses {
        lost[i] = task.prior.weight(i) * kept[i] * f64::from(loss);
    }
    let mean = weighted_mean(task.exec, task.table, frame, &lost)?;
    let halved = losses
        .iter()
        .filter(|&&(i, loss)| loss >= 0.5 && kept[i] > 0.0);
    Ok(Some(Step {
        reason,
        rows: halved.map(|&(i, _)| i).collect(),
        weight: lost.iter().sum(),
        distance: distance(mean.view(), estimate.view()),
        confidence: f64::from(confidence),
        columns: carrying_columns(
            &((&mean / 2.0 - estimate / 2.0) * found.sample.scaled_frame(&found.sample.scale).gain),
        ),
    }))
}

/// A bound on the top eigenvalue in the user's units, and a gain that takes it to the search's or below.
fn certify(task: &Task, found: &Found, weights: &[f64]) -> Result<(f64, f64)> {
    let (plain, single) = (found.sample.plain_frame(), task.table.in_single_precision());
    let (exec, table) = (task.exec, single.as_deref().unwrap_or(task.table));
    let top = match Reduced::pays(table.shape()) {
        true => {
            let reduced = Reduced::new(exec, table, &plain)?;
            certificate::top_eigenvalue(
                exec,
                &reduced.rows(),
                &reduced.located,
                weights,
                task.seed,
            )?
        }
        false => certificate::top_eigenvalue(exec, table, &plain, weights, task.seed)?,
    };
    Ok((top, plain.gain))
}
