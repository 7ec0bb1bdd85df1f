//! Whether the certificate bounds the error by a constant times `sigma`, which nobody gave.
//!
//! While most rows are clean, their median distance along any line is at most a constant times
//! `sigma` (Chebyshev). So it is enough that the certified eigenvalue be within a constant of its
//! square. Heavy tails fail that, and pass if it holds for their core and they hardly move the mean.
//! All of this is in the user's units, and trusts nothing that the search found but directions.

use ndarray::{Array1, Array2, ArrayRef2, Axis};

use super::constants::{LARGEST_STEP, LONGEST_ROW, SAMPLE_ROWS, TAIL_PULL, TOLERANCE};
use super::extend::Found;
use super::lanes::row;
use super::propose::largest;
use super::spread::{Spread, deviation};
use super::task::Task;
use crate::error::Result;
use crate::estimators::certificate;
use crate::estimators::frame::{Located, distance};
use crate::estimators::quantile;
use crate::estimators::reduce::Reduced;
use crate::estimators::spectrum::weighted_mean;
use crate::rows::{Dense, Rows};

/// The net saw a sample and a subspace, so it is allowed to have been off by this factor.
const SLACK: f64 = 2.0;

/// A bound on the top eigenvalue under `weights`, in the user's units, and whether it is small.
pub fn certify(task: &Task, found: &Found, weights: &[f64]) -> Result<(f64, bool)> {
    let (plain, single) = (found.sample.plain_frame(), task.table.in_single_precision());
    let (exec, table) = (task.exec, single.as_deref().unwrap_or(task.table));
    let reduced = Reduced::pays(table.shape()).then(|| Reduced::new(exec, table, &plain));
    let reduced = reduced.transpose()?;
    let top_under = |weights: &[f64]| match &reduced {
        Some(few) => {
            certificate::top_eigenvalue(exec, &few.rows(), &few.located, weights, task.seed)
        }
        None => certificate::top_eigenvalue(exec, table, &plain, weights, task.seed),
    };
    let top = top_under(weights)?;
    let is_small =
        |top: f64, scale: f64| top.sqrt() * plain.gain <= (SLACK * TOLERANCE).sqrt() * scale;
    let jump = f64::from(found.sample.largest_step / LARGEST_STEP) * f64::from(found.sample.shared);
    let scale = reduced
        .as_ref()
        .map_or(0.0, |few| average_spread(task, few))
        .max(jump);
    if !top.is_normal() || is_small(top, scale) {
        return Ok((top, true));
    }
    let ruler = Ruler {
        task,
        table,
        plain: &plain,
    };
    let (spread, norms) = ruler.widest(ruler.wide_directions(found)?)?;
    let scale = scale.max(spread.core);
    if is_small(top, scale) {
        return Ok((top, true));
    }

    let core = tamed(weights, &norms, TOLERANCE * scale * scale / SLACK);
    let [all, inner] = [weights, &core].map(|w| weighted_mean(exec, table, &plain.frame, w));
    let pull = (all? - inner?) * plain.gain;
    let length = pull.dot(&pull).sqrt();
    let (along, _) = ruler.widest(pull.insert_axis(Axis(0)))?;
    let holds = 2.0 * core.iter().sum::<f64>() > task.given.total
        && length <= SLACK * TAIL_PULL * along.wide.max(spread.wide).max(scale)
        && is_small(top_under(&core)?, scale.max(along.core));
    Ok((top, holds))
}

struct Ruler<'a> {
    task: &'a Task<'a>,
    table: &'a dyn Rows,
    plain: &'a Located,
}

impl Ruler<'_> {
    /// The sample's leading direction and its widest column, both in the user's units.
    fn wide_directions(&self, found: &Found) -> Result<Array2<f64>> {
        let (sample, (n, d)) = (&found.sample, self.table.shape());
        let mut coefficients = Array2::zeros((1, n));
        if let Some(view) = &found.verdict.view {
            let places = row(&view.coordinates, 0).iter().zip(&view.tamed);
            for (&i, (x, w)) in sample.rows.iter().zip(places) {
                coefficients[[0, i]] = if *w > 0.0 { f64::from(x * w) } else { 0.0 };
            }
        }
        let (exec, frame) = (self.task.exec, &self.plain.frame);
        let mut directions = self.table.accumulate(exec, frame, coefficients.view())?;
        if !sample.is_folded() {
            let gains = sample.scaled_frame(&sample.scale).gain / self.plain.gain;
            let variance = |j: usize| sample.variance(j) / (gains[j] as f32).powi(2);
            let mut axis = Array1::zeros(d);
            axis[largest(&(0..d).map(variance).collect::<Vec<_>>(), 1)[0]] = 1.0;
            directions.push_row(axis.view()).expect("equal lengths");
        }
        Ok(directions)
    }

    /// The widest spread of all rows, removed or not, along some directions, and the squared norms.
    fn widest(&self, mut directions: Array2<f64>) -> Result<(Spread, Vec<f32>)> {
        let (task, frame) = (self.task, &self.plain.frame);
        let origin = Array1::zeros(directions.ncols());
        for mut direction in directions.rows_mut() {
            direction /= distance(direction.view(), origin.view()).max(f64::MIN_POSITIVE);
        }
        let seen = self.table.project(task.exec, frame, directions.view())?;
        let trusted = |rows: &ArrayRef2<f64>| {
            Dense::new(rows.view()).project(task.exec, frame, directions.view())
        };
        let trusted = task.reference.map(trusted).transpose()?;
        let (rows, weights) = task.given.sample(SAMPLE_ROWS.1, task.seed);
        let mut widest = Spread::default();
        for (j, places) in seen.coordinates.rows().into_iter().enumerate() {
            let own = Spread::of(
                rows.iter()
                    .zip(&weights)
                    .map(|(&i, &w)| (places[i], w as f32)),
            );
            let trusted = trusted
                .as_ref()
                .map(|seen| row(&seen.coordinates, j).iter().copied());
            let own = own
                .at_least(trusted.map_or(0.0, deviation))
                .at_least(widest.core);
            widest = Spread {
                wide: own.wide.max(widest.wide),
                ..own
            };
        }
        Ok((widest, seen.squared_norms))
    }
}

/// With few rows every direction but a row's own is narrow. The smallest ball about a row that
/// holds half of them is at most a constant times `sigma sqrt(n)` wide.
fn average_spread(task: &Task, few: &Reduced) -> f64 {
    let (prior, z) = (&task.prior, &few.coordinates);
    let gram = crate::linalg::dense::matmul(z.view(), z.t());
    let radius = |i: usize| {
        let to = |j: usize| {
            let squared = gram[[i, i]] + gram[[j, j]] - 2.0 * gram[[i, j]];
            (
                squared.min(f64::from(f32::MAX)) as f32,
                task.given.weight(j) as f32,
            )
        };
        let mut pairs: Vec<_> = task.given.rows().map(to).collect();
        f64::from(quantile::weighted(
            &mut pairs,
            task.given.usable / 2.0 * (1.0 + f64::from(f32::EPSILON)),
        ))
    };
    let least = prior.rows().map(radius).fold(f64::INFINITY, f64::min);
    (least.max(0.0) / 2.0 / prior.count as f64).sqrt()
}

/// Weights under which no row counts as much longer than the median one, or than `allowed`.
fn tamed(weights: &[f64], norms: &[f32], allowed: f64) -> Vec<f64> {
    let pairs = norms.iter().zip(weights).filter(|&(_, &w)| w > 0.0);
    let mut pairs: Vec<_> = pairs.map(|(&norm, &w)| (norm, w as f32)).collect();
    let typical = quantile::weighted(&mut pairs, weights.iter().sum::<f64>() / 2.0);
    let longest = allowed + f64::from(LONGEST_ROW * typical);
    let tame = |(&w, &norm): (&f64, &f32)| w * (longest / f64::from(norm)).min(1.0);
    weights.iter().zip(norms).map(tame).collect()
}
