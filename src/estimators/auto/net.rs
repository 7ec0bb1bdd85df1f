//! The safety net: the textbook filter, for whatever variance the groups have not explained.
//!
//! While most rows are clean, the shortest stretch that holds half of them along any direction is
//! at most a constant times `sigma`. So a top eigenvalue within a constant of its square certifies
//! the mean, in any dimension, although `sigma` is unknown.

use ndarray::Array1;

use super::constants::{LARGEST_STEP, TOLERANCE};
use super::extend::Found;
use super::histogram::Histogram;
use super::lanes::{dot, map, row};
use super::projection::squared_lengths;
use super::task::Task;
use crate::error::Result;
use crate::estimators::filter::{Plan, Scores, descend};
use crate::estimators::fit::Step;
use crate::estimators::frame::squared_norms;
use crate::estimators::spectrum::weighted_mean;

/// The interquartile range of a standard Gaussian.
const QUARTILES: f32 = 1.349;

pub struct Outcome {
    pub mean: Array1<f64>,
    /// The weights, if the filter had to run, and what it took.
    pub filtered: Option<Vec<f64>>,
    pub steps: Vec<Step>,
    /// The largest top eigenvalue that passes, in the units of the search.
    pub tolerated: f64,
    pub converged: bool,
}

pub fn catch(task: &Task, found: &mut Found) -> Result<Outcome> {
    let (exec, table, (top, tolerated)) = (task.exec, task.table, spread(found));
    let mut outcome = Outcome {
        mean: found.take_mean(),
        filtered: None,
        steps: Vec::new(),
        tolerated,
        converged: true,
    };
    let (sample, mut levels) = (&found.sample, Vec::new());
    if top > tolerated {
        levels.push((sample.scaled_frame(&sample.scale), tolerated));
    }
    let plain = || sample.plain_frame();
    if let Some(sigma) = task.sigma {
        // In the user's units no variance is larger than in those of the search.
        let (plain, noise) = (
            plain(),
            1.0 + (table.shape().1 as f64 / task.prior.count as f64).sqrt(),
        );
        let level = (sigma * plain.gain).powi(2);
        levels.extend((top > level * noise * noise).then_some((plain.frame, level)));
    }
    for (frame, level) in levels {
        let weights = match outcome.filtered.take() {
            Some(weights) => weights,
            None => found.weights(task)?,
        };
        let mass: f64 = weights.iter().sum();
        let plan = Plan {
            scores: Scores::QuantumEntropy,
            share: ((mass - task.least_after_net()) / mass / 2.0).max(0.0),
            sigma: level.sqrt(),
            sigma_is_known: true,
            dimension: table.shape().1,
            seed: task.seed,
        };
        let descent = descend(
            exec,
            table,
            &frame,
            &squared_norms(exec, table, &frame)?,
            weights,
            &plan,
        )?;
        outcome.mean = weighted_mean(exec, table, &sample.frame, &descent.weights)?;
        outcome.converged &= descent.converged;
        outcome.steps.extend(descent.steps(&frame.gain));
        outcome.filtered = Some(descent.weights);
    }
    Ok(outcome)
}

/// About the top eigenvalue of the rows that are left, rather more than less, and the most that
/// it may be.
fn spread(found: &Found) -> (f64, f64) {
    let (sample, left) = (&found.sample, &found.left);
    // At worst the rows that are longer than any in the sample all lie along one direction.
    let beyond = left
        .stragglers
        .iter()
        .map(|&(norm, w)| f64::from(norm * w))
        .sum::<f64>()
        / left.mass;
    let Some(view) = &found.verdict.view else {
        return (beyond, beyond);
    };
    let along = Histogram::new(row(&view.whitened.places, 0), &sample.weights, 0.0);
    let width =
        |from: f32| along.quantile((from + 0.5) * view.mass) - along.quantile(from * view.mass);
    let shortest_half = (0..=8)
        .map(|i| width(i as f32 / 16.0))
        .fold(f32::INFINITY, f32::min);
    let direction = view.whitened.axes.row(0).dot(&view.basis);
    let resolution = sample.resolution(direction.as_slice().expect("contiguous"));
    let robust = view.top_variance() * ((shortest_half / QUARTILES).powi(2) + resolution.powi(2));
    // No top eigenvalue is below the average one, and no natural jump is suspect.
    let average = view.typical / (sample.dimension as f32).min(view.mass).max(1.0);
    let robust = robust
        .max(average)
        .max((sample.largest_step / LARGEST_STEP).powi(2));
    // So may the weight that taming hid from the subspace.
    let outside = map(
        &view.radii,
        &squared_lengths(&view.coordinates),
        |all, within| (all - within).max(0.0),
    );
    let hidden = dot(
        &map(&sample.weights, &view.tamed, |w, tamed| w - tamed),
        &outside,
    ) / view.mass;
    (
        f64::from(view.top_variance() + hidden) + beyond,
        TOLERANCE * f64::from(robust),
    )
}
