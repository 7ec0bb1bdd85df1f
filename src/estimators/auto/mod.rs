//! The default estimator, which needs to be told nothing. `docs/method.md` explains it.

mod absurd;
mod constants;
mod converged;
mod extend;
mod fitted;
mod histogram;
mod lanes;
mod measure;
mod net;
mod peers;
mod propose;
mod quiet;
mod report;
mod rule;
mod sample;
mod search;
mod shield;
mod spread;
mod task;
mod weigh;

use super::filter::{self, Scores};
use super::fit::{Fit, Options};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};
use absurd::Absurd;
use constants::LAST_RESORT;
use extend::Found;
#[cfg(feature = "training")]
pub use measure::Measures;
pub use quiet::mean_of_one_column;
#[cfg(feature = "training")]
pub use rule::Losses;
use sample::Sample;
use task::Task;
pub use weigh::Judge;

pub fn fit(exec: &Exec, table: &dyn Rows, survey: &Survey, options: &Options) -> Result<Fit> {
    fit_with(&weigh::Fitted, exec, table, survey, options)
}

/// `judge` weighs the groups that neither the fence nor a shield has decided.
pub fn fit_with(
    judge: &dyn Judge,
    exec: &Exec,
    table: &dyn Rows,
    survey: &Survey,
    options: &Options,
) -> Result<Fit> {
    // 1. Take off the rows with a cell beyond the fence.
    let absurd = Absurd::find(exec, table, survey, options)?;
    let mut task = Task::new(exec, table, survey, &absurd, options)?;

    // A cheap look may show that there is nothing else to find.
    if let Some(mean) = quiet::mean(&task)? {
        return report::of_a_quiet_table(&task, mean);
    }

    // 2. and 3. Take off the groups that are likely foreign.
    let mut found = remove_groups(&task, judge)?;
    if found.wants_more_than_eps(&task) {
        let untold = task.without_eps();
        let more = remove_groups(&untold, judge)?;
        if more.left.mass < task.least_after_groups() {
            (task, found) = (untold, more);
        }
    }
    if found.disagrees_with_the_reference() {
        // Trusted rows that fit no part of the table would speak against every group in it.
        let untold = Options {
            reference: None,
            ..*options
        };
        return Ok(Fit {
            reference_disagrees: true,
            ..fit_with(judge, exec, table, survey, &untold)?
        });
    }
    if found.left.mass < task.least_after_groups() {
        // No majority is within single precision's reach of a centre, so only the filter can choose.
        let told = Options {
            eps: Some(LAST_RESORT),
            ..*options
        };
        return Ok(Fit {
            converged: false,
            ..filter::fit(exec, table, survey, &told, Scores::QuantumEntropy)?
        });
    }

    // 4. Filter whatever variance is left unexplained.
    let outcome = net::catch(&task, &mut found)?;

    // 5. Give an account.
    report::account(&task, &found, outcome)
}

fn remove_groups<'a>(task: &Task<'a>, judge: &dyn Judge) -> Result<Found<'a>> {
    let mut size = sample::usual_size(task);
    loop {
        // 2. On a sample: propose groups, measure them, shield the ordinary and weigh the others.
        let mut sample = Sample::draw(task, size)?;
        let verdict = search::search(task, &mut sample, judge)?;
        // 3. Take the same groups off all rows. If that takes too much, the sample has misled.
        let larger = sample::larger_size(task, size);
        let found = Found::extend(task, sample, verdict, larger.is_none())?;
        let misled = found.verdict.is_too_close || found.left.mass < task.least_after_groups();
        match larger {
            Some(larger) if misled => size = larger,
            _ => return Ok(found),
        }
    }
}
