//! The textbook spectral filter: while the weighted rows vary too much along some direction,
//! take weight from those that lie farthest out along it. `docs/filter.md` has the proof.

mod descent;
mod far;
mod report;
mod round;

use ndarray::Array1;

use super::fit::{Fit, Options};
use super::frame::{Located, locate, squared_norms};
use super::reduce::Reduced;
use super::spectrum::weighted_mean;
use super::{certificate, quantile};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::rows::{Rows, Survey};

pub use descent::{Descent, Plan, Stage, descend};
pub use round::Scores;

/// The corrupted share that is assumed when only `sigma` is given.
const LARGEST_SHARE: f64 = 0.49;

pub fn fit(
    exec: &Exec,
    rows: &dyn Rows,
    survey: &Survey,
    options: &Options,
    scores: Scores,
) -> Result<Fit> {
    if options.eps.is_none() && options.sigma.is_none() {
        return Err(Error::Invalid("the filter needs eps, sigma or both".into()));
    }
    let (seed, dimension) = (options.seed ^ survey.checksum, rows.shape().1);
    let located = locate(exec, rows, &survey.finite, seed)?;

    // The search needs only distances, in single precision.
    let single = rows.in_single_precision();
    let quick = single.as_deref().unwrap_or(rows);
    let reduced = Reduced::pays(rows.shape())
        .then(|| Reduced::new(exec, quick, &located))
        .transpose()?;
    let small = reduced
        .as_ref()
        .map(|reduced| (reduced.rows(), &reduced.located));
    let (table, view): (&dyn Rows, _) = small.as_ref().map_or((quick, &located), |(t, v)| (t, *v));

    let share = corrupted_share(options.eps, &survey.finite);
    let sigma = options.sigma.map(|sigma| sigma * located.gain);
    let norms = squared_norms(exec, table, &view.frame)?;
    let spread = sigma.unwrap_or(0.0) * (dimension as f64).sqrt();
    let given = |i: usize| options.weights.map_or(1.0, |weights| weights[i]);
    // The first cut counts rows, so under sample weights it is left to the rounds.
    let far = match options.weights {
        None => far::rows(&norms, &survey.finite, share, spread),
        Some(_) => Vec::new(),
    };
    let mut weights: Vec<_> = (0..norms.len())
        .map(|i| f64::from(survey.finite[i]) * given(i))
        .collect();
    far.iter().for_each(|&i| weights[i] = 0.0);

    let plan = Plan {
        scores,
        share,
        sigma: match sigma {
            Some(sigma) => sigma,
            None => least_sigma(exec, table, view, &weights, dimension)?,
        },
        sigma_is_known: sigma.is_some(),
        dimension,
        seed,
    };
    let descent = descend(exec, table, &view.frame, &norms, weights, &plan)?;

    // The last look at the rows found the mean already, unless it saw a coarser table.
    let mean = match single.is_none() && reduced.is_none() {
        true => &descent.spectrum.mean / located.gain + &located.frame.centre,
        false => weighted_mean(exec, rows, &located.frame, &descent.weights)?,
    };
    let mut fit = Fit {
        mean,
        weights: Vec::new(),
        top_eigenvalue: None,
        converged: descent.converged,
        steps: Vec::new(),
        doubts: Vec::new(),
        ..Fit::default()
    };
    if options.certify {
        fit.steps = report::screening(exec, rows, &located, survey, far, &fit.mean)?;
        fit.steps
            .extend(descent.steps(&Array1::from_elem(table.shape().1, located.gain)));
        let top = certificate::top_eigenvalue(exec, table, view, &descent.weights, seed)?;
        fit.top_eigenvalue = Some(top);
    }
    let kept = |(i, w): (usize, f64)| {
        if given(i) > 0.0 {
            w / given(i)
        } else {
            f64::from(survey.finite[i])
        }
    };
    fit.weights = descent.weights.into_iter().enumerate().map(kept).collect();
    Ok(fit)
}

/// `eps`, rounded up to whole rows, but always less than half of them.
fn corrupted_share(eps: Option<f64>, finite: &[bool]) -> f64 {
    let n = finite.iter().filter(|&&yes| yes).count();
    let rows = (eps.unwrap_or(LARGEST_SHARE) * n as f64 * (1.0 - 1e-12)).ceil();
    rows.min(((n - 1) / 2) as f64) / n as f64
}

/// A spread that the clean rows must nearly have, from the lower quartile of the rows' distances
/// to their mean. Filtering below it is pointless, so round clean data stays whole without `sigma`.
fn least_sigma(
    exec: &Exec,
    rows: &dyn Rows,
    located: &Located,
    weights: &[f64],
    dimension: usize,
) -> Result<f64> {
    let mut frame = located.frame.clone();
    frame.centre = weighted_mean(exec, rows, &frame, weights)?;
    let mut norms = squared_norms(exec, rows, &frame)?;
    let mut kept = weights.iter().map(|&w| w > 0.0);
    norms.retain(|_| kept.next() == Some(true));
    let quartile = norms.len() / 4;
    Ok((f64::from(quantile::ranked(&mut norms, quartile)) / dimension as f64).sqrt())
}
