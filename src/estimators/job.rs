//! An estimator, with what is to be done about missing and wild cells.

use ndarray::Array2;

use super::cells;
use super::fit::{Fit, NonFinite, Options};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};

pub type Estimator = fn(&Exec, &dyn Rows, &Survey, &Options) -> Result<Fit>;

#[derive(Clone, Copy)]
pub struct Job {
    pub estimator: Estimator,
    /// Whether NaN and infinity are left out, or else refused.
    pub omit: bool,
    /// Whether single cells are left out, and not only rows.
    pub cells: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// The rows with weight that were left out, or refused, for NaN or infinity.
    pub non_finite: usize,
    /// `None` if they were refused.
    pub fit: Option<Fit>,
    /// `d x n`: the cells that were left out. Only with `Job::cells` and `Options::certify`.
    pub cells: Option<Array2<bool>>,
}

impl Job {
    pub fn run(&self, exec: &Exec, rows: &dyn Rows, options: &Options) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        if !(self.cells && self.omit) {
            let survey = rows.survey(exec)?;
            let lost = NonFinite::among(&survey.finite, options.weights);
            outcome.non_finite = lost.rows;
            if lost.rows > 0 && !(self.omit && lost.is_minority) {
                return Ok(outcome);
            }
            if !self.cells {
                outcome.fit = Some((self.estimator)(exec, rows, &survey, options)?);
                return Ok(outcome);
            }
        }
        let (fit, cells) = cells::fit(exec, rows, self.estimator, options)?;
        (outcome.fit, outcome.cells) = (Some(fit), cells);
        Ok(outcome)
    }
}
