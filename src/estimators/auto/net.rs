//! The safety net: the textbook filter, for whatever the groups have not explained.
//!
//! The rows that are left pass if their core, in which no row counts as very long, has a top
//! eigenvalue within a constant of its robust variance, and if their tail moves the mean by at most
//! a constant times the robust spread. `converged.rs` says what that proves.

use ndarray::{Array1, Axis};

use super::constants::{
    CROWD_AT_ZERO, FINEST_UNIT, HABIT, LARGEST_STEP, QUARTILES, TAIL_PULL, TOLERANCE,
};
use super::extend::Found;
use super::histogram::Histogram;
use super::lanes::row;
use super::sample::{Projection, Sample};
use super::spread::{Spread, deviation};
use super::task::Task;
use crate::error::Result;
use crate::estimators::filter::{Plan, Scores, descend};
use crate::estimators::fit::Step;
use crate::estimators::frame::squared_norms;
use crate::estimators::spectrum::weighted_mean;
use crate::rows::Frame;

/// The shortest half is sought from so many starts.
const STARTS: usize = 8;

pub struct Outcome {
    pub mean: Array1<f64>,
    /// The weights, if the filter had to run, and what it took.
    pub filtered: Option<Vec<f64>>,
    pub steps: Vec<Step>,
    pub converged: bool,
}

impl Outcome {
    /// The filter did not have to run.
    pub fn of(mean: Array1<f64>) -> Self {
        Self {
            mean,
            filtered: None,
            steps: Vec::new(),
            converged: true,
        }
    }
}

pub fn catch(task: &Task, found: &mut Found) -> Result<Outcome> {
    let (exec, table, levels) = (task.exec, task.table, levels(task, found)?);
    let mut outcome = Outcome::of(found.take_mean());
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
        let norms = squared_norms(exec, table, &frame)?;
        let descent = descend(exec, table, &frame, &norms, weights.clone(), &plan)?;
        if 2.0 * descent.weights.iter().sum::<f64>() < task.prior.total {
            (outcome.filtered, outcome.converged) = (Some(weights), false);
            break;
        }
        outcome.mean = weighted_mean(exec, table, &found.sample.frame, &descent.weights)?;
        outcome.converged &= descent.converged;
        outcome.steps.extend(descent.steps(&frame.gain));
        outcome.filtered = Some(descent.weights);
    }
    Ok(outcome)
}

/// The frames in which the filter must run, each with the top eigenvalue to stop at.
fn levels(task: &Task, found: &Found) -> Result<Vec<(Frame, f64)>> {
    let (sample, mut levels) = (&found.sample, Vec::new());
    let Some(view) = &found.verdict.view else {
        return Ok(levels);
    };
    let mean = sample.folded(&found.left.sum / found.left.mass);
    levels.extend(dragged_columns(sample, &mean).map(|frame| (frame, TOLERANCE)));
    let robust = robust_variance(sample, view);
    let is_too_wide = f64::from(view.core_variance) > TOLERANCE * robust;
    let variance = dragged(sample, view, mean, robust)?.or(is_too_wide.then_some(robust));
    if let Some(variance) = variance {
        // The filter looks along every direction, and the trusted rows may be wide along another.
        let trusted = sample.trusted_variance();
        levels.push((
            sample.scaled_frame(&sample.scale),
            (TOLERANCE * variance).max(4.0 * trusted),
        ));
    }
    if let Some(sigma) = task.sigma {
        // In the user's units no variance is larger than in those of the search.
        let plain = sample.plain_frame();
        let level = (sigma * plain.gain).powi(2);
        let noise = 1.0 + (task.table.shape().1 as f64 / task.prior.count as f64).sqrt();
        let top = view.top_variance_at_most(sample) + found.left.straggling();
        levels.extend((top > level * noise * noise).then_some((plain.frame, level)));
    }
    Ok(levels)
}

/// Along the core's widest direction.
fn robust_variance(sample: &Sample, view: &Projection) -> f64 {
    let places = row(&view.coordinates, 0);
    let along = Histogram::new(places, &sample.weights, &view.probes, 0.0);
    let width =
        |from: f32| along.quantile((from + 0.5) * view.mass) - along.quantile(from * view.mass);
    let halves = (0..=STARTS).map(|i| width(i as f32 / (2 * STARTS) as f32));
    let shortest = halves.fold(f32::INFINITY, f32::min);
    let robust = (shortest / QUARTILES).powi(2) + sample.resolution(row(&view.basis, 0)).powi(2);
    // Amounts that are zero together all jump at once.
    let jumps = row(&view.basis, 0).iter().zip(&sample.steps);
    let jump: f32 = jumps.map(|(along, step)| along.abs() * step).sum();
    // No top eigenvalue is below the average one, and no natural jump is suspect.
    let average = view.typical / (sample.dimension as f32).min(view.mass).max(1.0);
    let robust = robust
        .max(average)
        .max((sample.largest_step.max(jump) / LARGEST_STEP).powi(2));
    f64::from(robust).max(deviation(places[sample.trusted.clone()].iter().copied()).powi(2))
}

/// The robust variance along the line from the core's mean to `mean`, if that line is too long.
fn dragged(
    sample: &Sample,
    view: &Projection,
    mean: Array1<f32>,
    robust: f64,
) -> Result<Option<f64>> {
    let pull = mean - &view.centre;
    let length = pull.dot(&pull).sqrt();
    if f64::from(length) <= TAIL_PULL * robust.sqrt() {
        return Ok(None);
    }
    let places = sample.project((pull / length).view().insert_axis(Axis(0)))?;
    let spread = spread_of(sample, row(&places, 0).iter().copied());
    Ok((f64::from(length) > TAIL_PULL * spread.wide).then_some(spread.core.powi(2).max(robust)))
}

/// A column in a unit of its own has a variance of 1 in the search, however far its tail drags its
/// mean. Gives a frame in which the dragged columns have a robust spread of 1, and the others less.
fn dragged_columns(sample: &Sample, mean: &Array1<f32>) -> Option<Frame> {
    if sample.is_folded() {
        return None;
    }
    let is_suspect = |&j: &usize| f64::from(mean[j].abs() / sample.first_unit(j)) > TAIL_PULL / 4.0;
    let dragged = |j: usize| {
        let spread = spread_of(sample, sample.cells.column(j).into_iter().copied());
        let pull = (f64::from(mean[j]) - spread.median).abs() / spread.wide;
        (pull.is_finite() && pull > 1.0).then_some((j, spread.core, pull))
    };
    let mut columns: Vec<_> = (0..mean.len())
        .filter(|&j| sample.has_own_unit(j))
        .filter(is_suspect)
        .filter_map(dragged)
        .collect();
    columns.sort_by(|a, b| b.2.total_cmp(&a.2));
    // Where many columns have such tails, as counts of microbes do, they are the table's habit.
    let rival = columns
        .get(HABIT.rank)
        .filter(|_| columns.len() >= HABIT.columns);
    let allowed = TAIL_PULL.max(columns.len() as f64);
    let allowed = allowed.max(rival.map_or(0.0, |&(_, _, pull)| HABIT.lead * pull));
    columns.retain(|&(j, _, pull)| pull > allowed && !holds_small_probabilities(sample, j));
    (!columns.is_empty()).then(|| {
        let mut frame = sample.scaled_frame(&sample.scale);
        columns
            .iter()
            .for_each(|&(j, core, _)| frame.gain[j] /= core);
        frame
    })
}

/// Whether the cells lie within 0 and 1 and crowd at 0, as the shares of a rare class or topic do.
/// Their tail has an end, however far it drags the mean.
fn holds_small_probabilities(sample: &Sample, j: usize) -> bool {
    let (median, gain) = (sample.frame.centre[j], sample.frame.gain[j]);
    let cells = sample.cells.column(j).into_iter().zip(&sample.weights);
    let mut crowd = 0.0;
    for (&z, &weight) in cells.filter(|&(_, &weight)| weight > 0.0) {
        let x = median + f64::from(z / sample.scale[j]) / gain;
        if !(-FINEST_UNIT * median..=1.0 + FINEST_UNIT).contains(&x) {
            return false;
        }
        crowd += if x < CROWD_AT_ZERO * median {
            weight
        } else {
            0.0
        };
    }
    crowd > sample.mass() / 5.0
}

/// `places` has one for each of the sample's rows, and then for each trusted one.
fn spread_of(sample: &Sample, places: impl ExactSizeIterator<Item = f32> + Clone) -> Spread {
    let trusted = deviation(places.clone().skip(sample.trusted.start));
    Spread::of(places.zip(sample.weights.iter().copied())).at_least(trusted)
}
