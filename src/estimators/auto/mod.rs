//! The default estimator, which needs to be told nothing. `docs/method.md` explains it.

mod columns;
mod expected;
mod far;
mod group;
mod histogram;
mod mixture;
mod net;
mod overlap;
mod peel;
mod pursuit;
mod report;
mod scene;
mod separated;
mod split;
mod stage;
mod subspace;
mod table;
mod tight;
mod verdict;

use ndarray::Array2;

use super::certificate;
use super::filter::{self, Scores};
use super::fit::{Fit, Options};
use super::frame::{Located, locate};
use super::spectrum::weighted_mean;
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};
use peel::peel;
use report::Account;
use scene::Scene;
use stage::Stage;
use table::Table;
use verdict::Verdict;

/// A group with this share of the strength that removal takes is kept, but reported.
const DOUBTFUL: f64 = 0.8;

pub fn fit(exec: &Exec, rows: &dyn Rows, survey: &Survey, options: &Options) -> Result<Fit> {
    let (eps, seed) = (options.eps, options.seed ^ survey.checksum);
    let single = rows.in_single_precision();

    // 1. Centre the rows, and give the columns a common unit.
    let located = locate(exec, rows, &survey.finite, seed)?;
    let stage = Stage::new(exec, single.as_deref().unwrap_or(rows), &located, seed)?;

    // 2. On a long table, learn from a sample which groups to expect.
    let (mut verdict, start) = search_sample(&stage, eps)?;
    let table = stage.table(stage.extend(&mut verdict.removed)?)?;
    let mut weights = table.starting_weights();
    if eps == Some(0.0) || !verdict::is_within_budget(&weights, eps) {
        // More rows are gross than the user allows for, and only the filter can ration them.
        return filter::fit(exec, rows, survey, options, Scores::QuantumEntropy);
    }
    verdict.apply(&mut weights, eps);

    // 3. Peel off the groups that stand out, and put back those that are the data's own.
    let (later, scene) = search(&table, &mut weights, &verdict, start, eps)?;

    // 4. Filter whatever variance is left unexplained, in the user's units.
    let unscaled = stage.unscaled_table()?;
    let (plain, seen) = unscaled
        .as_ref()
        .map_or((&table, Some(&scene)), |table| (table, None));
    let sigma = options.sigma.map(|sigma| sigma * located.gain);
    let net = net::catch(plain, seen, &mut weights, eps, sigma)?;

    // 5. Average, and give an account.
    let given = |i: usize| options.weights.map_or(1.0, |given| given[i]);
    let shares: Vec<_> = (0..weights.len()).map(|i| weights[i] * given(i)).collect();
    let mut fit = Fit {
        mean: weighted_mean(exec, rows, &located.frame, &shares)?,
        weights,
        scores: Vec::new(),
        top_eigenvalue: None,
        converged: net.converged,
        steps: Vec::new(),
        doubts: Vec::new(),
        reference_disagrees: false,
    };
    if options.certify {
        stage.extend(&mut verdict.doubted)?;
        verdict.removed.extend(later.removed);
        verdict.doubted.extend(later.doubted);
        let account = Account {
            exec,
            rows,
            frame: &located.frame,
            estimate: &fit.mean,
        };
        fit.steps = account.steps(&survey.finite, &table, &verdict.removed)?;
        fit.steps.extend(
            net.descent
                .iter()
                .flat_map(|descent| descent.steps(located.gain)),
        );
        fit.doubts = account.doubts(&mut verdict.doubted, &fit.weights)?;
        fit.scores = report::scores(&table, &scene, &fit.weights);
        let view = Located {
            frame: plain.frame.clone(),
            gain: located.gain,
        };
        fit.top_eigenvalue = Some(certificate::top_eigenvalue(
            exec,
            &*plain.rows,
            &view,
            &fit.weights,
            seed,
        )?);
    }
    Ok(fit)
}

/// Also gives the subspace from which the search of all rows should start.
fn search_sample(stage: &Stage, eps: Option<f64>) -> Result<(Verdict, Option<Array2<f64>>)> {
    let Some(sample) = stage.sample()? else {
        return Ok((Verdict::default(), None));
    };
    let mut weights = sample.starting_weights();
    let mut peeled = peel(&sample, &weights, None, None)?;
    let mut verdict = Verdict::reach(&mut peeled, &mut weights, eps);
    let scene = heed_warning(&sample, &mut weights, &mut verdict, peeled.scene, eps)?;
    Ok((verdict, peeled.unruled.or(Some(scene.basis))))
}

/// Takes the foreign groups off `weights`, and gives a look at what is left.
fn search(
    table: &Table,
    weights: &mut [f64],
    earlier: &Verdict,
    start: Option<Array2<f64>>,
    eps: Option<f64>,
) -> Result<(Verdict, Scene)> {
    let mut peeled = peel(table, weights, earlier.native, start)?;
    let mut verdict = Verdict::reach(&mut peeled, weights, eps);
    let warning = eps.filter(|_| !table.sampled);
    let scene = heed_warning(table, weights, &mut verdict, peeled.scene, warning)?;
    Ok((verdict, scene.updated(table, weights)?))
}

/// Takes off the group that `eps` leads one to expect, if the verdict has not.
fn heed_warning(
    table: &Table,
    weights: &mut [f64],
    verdict: &mut Verdict,
    scene: Scene,
    eps: Option<f64>,
) -> Result<Scene> {
    let Some(size) = expected::unspent(weights, eps) else {
        return Ok(scene);
    };
    let scene = scene.updated(table, weights)?;
    if let Some(group) = expected::group(table, &scene, weights, size, verdict.native.is_some())? {
        verdict.convict(group, weights, eps);
    }
    Ok(scene)
}
