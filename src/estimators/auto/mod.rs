//! The default estimator, which needs to be told nothing. `docs/method.md` explains it.

mod columns;
mod constants;
mod extend;
mod fitted;
mod histogram;
mod lanes;
mod measure;
mod measures;
mod net;
mod prepare;
mod prior;
mod projection;
mod propose;
mod report;
mod rule;
mod search;
mod support;
mod task;
mod weigh;

use ndarray::ArrayView2;

use super::filter::{self, Scores};
use super::fit::{Fit, Options};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};
use extend::Found;
pub use measures::Measures;
use prepare::Sample;
pub use rule::Losses;
use task::Task;
pub use weigh::Judge;

pub fn fit(exec: &Exec, table: &dyn Rows, survey: &Survey, options: &Options) -> Result<Fit> {
    fit_with(&weigh::Fitted, exec, table, survey, options)
}

/// `judge` weighs the groups.
pub fn fit_with(
    judge: &dyn Judge,
    exec: &Exec,
    table: &dyn Rows,
    survey: &Survey,
    options: &Options,
) -> Result<Fit> {
    let task = Task::new(exec, table, survey, options)?;
    let mut found = remove_groups(&task, judge, options.reference)?;

    // Trusted rows that fit no part of the table would speak against every group in it.
    let reference_disagrees =
        weigh::reference_disagrees(&found.sample, found.verdict.view.as_ref());
    if reference_disagrees {
        found = remove_groups(&task, judge, None)?;
    }
    if found.left.mass < task.least_after_groups() {
        // More rows are gross than `eps` allows for, and only the filter can ration them.
        let told = Options {
            eps: options.eps.or(Some(0.5)),
            ..*options
        };
        let fit = filter::fit(exec, table, survey, &told, Scores::QuantumEntropy)?;
        return Ok(Fit {
            converged: false,
            ..fit
        });
    }

    // 4. Filter whatever variance is left unexplained.
    let outcome = net::catch(&task, &mut found)?;

    // 5. Give an account.
    Ok(Fit {
        reference_disagrees,
        ..report::account(&task, &found, outcome)?
    })
}

fn remove_groups<'a>(
    task: &Task<'a>,
    judge: &dyn Judge,
    reference: Option<ArrayView2<f64>>,
) -> Result<Found<'a>> {
    let mut size = prepare::usual_size(task);
    loop {
        // 1. Centre a sample of the rows, and give its columns a common unit.
        let mut sample = Sample::draw(task, reference, size)?;
        // 2. Propose groups, measure them, weigh them, and take off those that are likely foreign.
        let verdict = search::search(task, &mut sample, judge)?;
        // 3. Take the same groups off all rows. If that takes too much, the sample has misled.
        let larger = prepare::larger_size(task, size);
        let found = Found::extend(task, sample, verdict, larger.is_none())?;
        let misled = found.verdict.is_too_close || found.left.mass < task.least_after_groups();
        match larger {
            Some(larger) if misled => size = larger,
            _ => return Ok(found),
        }
    }
}
