//! An estimator, with what is to be done about missing and wild cells.

use ndarray::{Array2, ArrayView2, arr1};

use super::cells;
use super::fit::{Estimator, Fit, NonFinite, Options};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::rows::Rows;

/// As long as the fence reads whole.
const SHORT_COLUMN: usize = 8192;

pub type Shortcut = fn(&[f64], &Options) -> Option<f64>;

#[derive(Clone, Copy)]
pub struct Job {
    pub estimator: Estimator,
    /// The estimator's answer on a short column, where it has one that needs no pass.
    pub shortcut: Option<Shortcut>,
    /// Whether NaN and infinity are left out, or else refused.
    pub omit: bool,
    /// Whether single cells are left out, and not only rows.
    pub cells: bool,
    /// Whether the table may be copied, so that cells that touch most rows can be left out alone.
    pub may_copy: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// The rows with weight that were left out, or refused, for NaN or infinity.
    pub non_finite: usize,
    /// `None` if they were refused.
    pub fit: Option<Fit>,
    /// `d x n`: the cells that were left out. Only with `Options::certify`.
    pub cells: Option<Array2<bool>>,
}

impl Job {
    pub fn by_shortcut(&self, cells: ArrayView2<f64>, options: &Options) -> Option<Outcome> {
        let applies = cells.ncols() == 1 && cells.nrows() <= SHORT_COLUMN && !self.cells;
        let mean = self.shortcut.filter(|_| applies)?(cells.as_slice()?, options)?;
        Some(Outcome {
            fit: Some(Fit::of(arr1(&[mean]))),
            ..Outcome::default()
        })
    }

    pub fn run(&self, exec: &Exec, rows: &dyn Rows, options: &Options) -> Result<Outcome> {
        if let (n @ 1..=SHORT_COLUMN, 1) = rows.shape()
            && self.shortcut.is_some()
            && let Some(outcome) = self.by_shortcut(
                rows.gather(exec, &Vec::from_iter(0..n), 0..1)?.view(),
                options,
            )
        {
            return Ok(outcome);
        }
        let mut outcome = Outcome::default();
        if !(self.cells && self.omit) {
            let survey = rows.survey(exec)?;
            let lost = NonFinite::among(&survey.finite, options.weights);
            outcome.non_finite = lost.rows;
            if lost.rows > 0 && !(self.omit && lost.is_minority) {
                return Ok(outcome);
            }
            if !self.cells {
                match (self.estimator)(exec, rows, &survey, options) {
                    Err(Error::Scattered { .. }) if self.may_copy => outcome.non_finite = 0,
                    fit => {
                        outcome.fit = Some(fit?);
                        return Ok(outcome);
                    }
                }
            }
        }
        let (fit, cells) = cells::fit(exec, rows, self.estimator, options)?;
        (outcome.fit, outcome.cells) = (Some(fit), cells);
        Ok(outcome)
    }
}
