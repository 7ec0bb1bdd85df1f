//! The filter's loop: find the leading directions, filter along them, and look again.

use ndarray::{Array1, s};

use super::round::{Round, Scores};
use crate::error::Result;
use crate::estimators::fit::{Reason, Step};
use crate::estimators::frame::distance;
use crate::estimators::spectrum::{Spectrum, leading, sketch};
use crate::exec::Exec;
use crate::rows::{Frame, Rows};

const MAX_ROUNDS: usize = 64;
/// Directions per round. Their number doubles whenever all of them vary too much,
const DIRECTIONS: (usize, usize) = (8, 32);
/// as long as the coordinates stay few, or small beside the table.
const FEW_COORDINATES: usize = 1 << 22;
const COLUMNS_PER_DIRECTION: usize = 32;
/// A direction whose variance in a sketch is below this share of the level is not filtered.
const HARMLESS_SHARE: f64 = 0.8;
/// Three times the `sigma / sqrt(2n)` by which the standard deviation of Gaussian rows varies.
const FLUCTUATION: f64 = 2.2;
/// Without a known `sigma`, a round aims at this share of the top eigenvalue, so that the path
/// has stages to choose from.
const STRIDE: f64 = 2.0 / 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub scores: Scores,
    /// An upper bound on the corrupted share of the starting weight. At most twice that is removed.
    pub share: f64,
    /// The filter stops once the rows look like clean ones of this spread, in the frame's units.
    pub sigma: f64,
    /// If not, `sigma` is only a floor (zero will do), and the best stage of the path is chosen.
    pub sigma_is_known: bool,
    /// The number of columns before any reduction.
    pub dimension: usize,
    pub seed: u64,
}

impl Plan {
    /// The top eigenvalue that clean Gaussian rows could show: `(sigma + sqrt(trace / n))^2`.
    pub fn level(&self, spectrum: &Spectrum) -> f64 {
        // Corrupted rows at the centre can hide up to half of the clean trace.
        let trace = (self.dimension as f64 * self.sigma.powi(2)).min(2.0 * spectrum.trace);
        let noise = (FLUCTUATION * self.sigma + trace.sqrt()) / spectrum.mass.sqrt();
        (self.sigma + noise).powi(2)
    }
}

/// The state before the first round, or after one, in the frame's units.
#[derive(Clone, Debug)]
pub struct Stage {
    pub mass: f64,
    pub top_eigenvalue: f64,
    pub mean: Array1<f64>,
    /// The rows that lost at least half of their weight since the stage before.
    pub halved: Vec<usize>,
}

impl Stage {
    /// Any removal lowers the eigenvalue a little, so it has to pay for the weight that it costs.
    fn cost(&self) -> f64 {
        self.top_eigenvalue / self.mass
    }
}

#[derive(Clone, Debug)]
pub struct Descent {
    pub path: Vec<Stage>,
    /// The stage to which the fields below belong.
    pub chosen: usize,
    pub weights: Vec<f64>,
    pub spectrum: Spectrum,
    /// The level was reached, or, without a known `sigma`, the whole budget was explored.
    pub converged: bool,
}

impl Descent {
    /// The rounds up to the chosen stage. `gain` is the frame's, column by column.
    pub fn steps(&self, gain: &Array1<f64>) -> impl Iterator<Item = Step> {
        self.path[..=self.chosen].windows(2).map(move |pair| {
            let (before, after) = (&pair[0], &pair[1]);
            let weight = before.mass - after.mass;
            let lost = (&before.mean - &after.mean) * (before.mass / weight) + &after.mean;
            Step {
                reason: Reason::Spectral,
                rows: after.halved.clone(),
                weight,
                distance: distance((&lost / gain).view(), (&self.spectrum.mean / gain).view()),
                confidence: f64::NAN,
                columns: Vec::new(),
            }
        })
    }
}

/// Filters from the given weights. No row with weight may overflow the frame.
pub fn descend(
    exec: &Exec,
    rows: &dyn Rows,
    frame: &Frame,
    squared_norms: &[f32],
    mut weights: Vec<f64>,
    plan: &Plan,
) -> Result<Descent> {
    let look = |weights: &[f64], k: usize, round: usize| {
        // No warm start from the last round: its directions are the ones just filtered away.
        let seed = plan.seed.wrapping_add(round as u64);
        let Some(guess) = sketch(exec, rows, frame, weights, squared_norms, k, seed)? else {
            return leading(exec, rows, frame, weights, k, None, seed);
        };
        // A narrow pass is cheaper, so take along only one direction that is clearly harmless.
        let doubtful = HARMLESS_SHARE * plan.level(&guess);
        let k = k.min(
            1 + guess
                .values
                .iter()
                .filter(|&&value| value > doubtful)
                .count(),
        );
        let start = guess.vectors.slice(s![..k, ..]);
        leading(exec, rows, frame, weights, k, Some(start), seed)
    };
    let (n, d) = rows.shape();
    let most = (FEW_COORDINATES / n)
        .max(d / COLUMNS_PER_DIRECTION)
        .clamp(DIRECTIONS.0, DIRECTIONS.1);
    let mut k = DIRECTIONS.0;
    let mut spectrum = look(&weights, k, 0)?;
    let least_mass = (1.0 - 2.0 * plan.share) * spectrum.mass;
    let mut best = Descent {
        path: vec![stage(&spectrum, Vec::new())],
        chosen: 0,
        weights: weights.clone(),
        converged: spectrum.values[0] <= plan.level(&spectrum),
        spectrum: spectrum.clone(),
    };

    while !best.converged && best.path.len() <= MAX_ROUNDS {
        if spectrum.mass <= least_mass * (1.0 + 1e-9) {
            best.converged = !plan.sigma_is_known;
            break;
        }
        let (level, saturated) = aim(plan, &spectrum);
        let count = spectrum
            .values
            .iter()
            .filter(|&&value| value > level)
            .count();
        let directions = spectrum.vectors.slice(s![..count.max(1), ..]);
        let coordinates = rows.project(exec, frame, directions)?.coordinates;
        let before = weights.clone();
        let round = Round {
            scores: plan.scores,
            share: plan.share,
            level,
            least_mass,
        };
        round.run(exec, coordinates.view(), &mut weights)?;
        if weights == before {
            break;
        }

        k = if saturated { most.min(2 * k) } else { k };
        spectrum = look(&weights, k, best.path.len())?;
        let halved = |&i: &usize| before[i] > 0.0 && weights[i] <= before[i] / 2.0;
        let reached = stage(&spectrum, (0..weights.len()).filter(halved).collect());
        best.converged = reached.top_eigenvalue <= plan.level(&spectrum);
        let certified = best.converged && plan.sigma_is_known;
        if certified || reached.cost() < best.path[best.chosen].cost() {
            best.chosen = best.path.len();
            best.weights.clone_from(&weights);
            best.spectrum = spectrum.clone();
        }
        best.path.push(reached);
    }
    Ok(best)
}

/// The variance that the next round aims at, and whether it needed more directions than it has.
fn aim(plan: &Plan, spectrum: &Spectrum) -> (f64, bool) {
    let (k, d) = spectrum.vectors.dim();
    // Going far below the directions left out would spend weight while worse ones stand.
    let left_out = if k < d { spectrum.values[k - 1] } else { 0.0 };
    let stride = if plan.sigma_is_known {
        0.0
    } else {
        STRIDE * spectrum.values[0]
    };
    let level = plan.level(spectrum).max(stride);
    (level.max(left_out / 2.0), left_out > level)
}

fn stage(spectrum: &Spectrum, halved: Vec<usize>) -> Stage {
    Stage {
        mass: spectrum.mass,
        top_eigenvalue: spectrum.values[0],
        mean: spectrum.mean.clone(),
        halved,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimators::frame::squared_norms;
    use crate::estimators::testing::{exact_spectrum, gaussian};
    use crate::rows::Dense;

    #[test]
    fn resumes_from_given_weights_and_reports_its_path() {
        let mut x = gaussian(1000, 12, 6);
        x.slice_mut(s![..100, 0]).mapv_inplace(|x| x + 8.0);
        x.row_mut(999).fill(f64::NAN);
        let mut start = vec![1.0; 1000];
        (start[998], start[999]) = (0.5, 0.0);
        let (exec, rows, frame) = (Exec::serial(), Dense::new(x.view()), Frame::identity(12));
        let norms = squared_norms(&exec, &rows, &frame).unwrap();
        for (sigma, sigma_is_known) in [(1.0, true), (0.0, false)] {
            let scores = Scores::TopEigenvector;
            let plan = Plan {
                scores,
                share: 0.1,
                sigma,
                sigma_is_known,
                dimension: 12,
                seed: 0,
            };
            let found = descend(&exec, &rows, &frame, &norms, start.clone(), &plan).unwrap();
            assert!(found.converged && found.weights.iter().zip(&start).all(|(w, s)| w <= s));
            assert!(
                found
                    .path
                    .is_sorted_by(|a, b| a.mass > b.mass && b.mass > 798.0)
            );
            let finite = x.slice(s![..999, ..]).to_owned();
            let (mean, values) = exact_spectrum(&finite, &found.weights[..999]);
            assert!((found.path[found.chosen].top_eigenvalue / values[0] - 1.0).abs() < 1e-6);
            assert!(mean[0].abs() < 0.2);
        }
    }
}
