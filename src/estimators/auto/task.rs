//! What every step needs to know about the call.

use ndarray::ArrayRef2;

use super::absurd::Absurd;
use super::constants::BUDGET;
use crate::error::Result;
use crate::estimators::fit::Options;
use crate::estimators::prior::Prior;
use crate::exec::Exec;
use crate::rows::{Breach, Rows, Survey};

/// Sums of weights are compared with this relative allowance for rounding.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub exec: &'a Exec,
    pub table: &'a dyn Rows,
    /// `None` also if the table has refuted the caller's.
    pub eps: Option<f64>,
    pub eps_is_refuted: bool,
    pub sigma: Option<f64>,
    pub suspicion: f32,
    pub reference: Option<&'a ArrayRef2<f64>>,
    /// Whether the caller wants each row's weight, and whether an account and a certificate too.
    pub weigh_rows: bool,
    pub certify: bool,
    /// The weights of the finite rows, and of those within the fence.
    pub given: Prior<'a>,
    pub prior: Prior<'a>,
    pub fenced: &'a [Breach],
    /// Whoever changes a row changes the sample, so knowing the user's seed does not help them.
    pub seed: u64,
}

impl<'a> Task<'a> {
    pub fn new(
        exec: &'a Exec,
        table: &'a dyn Rows,
        survey: &'a Survey,
        absurd: &'a Absurd,
        options: &'a Options<'_>,
    ) -> Result<Self> {
        let task = Self {
            exec,
            table,
            eps: options.eps,
            eps_is_refuted: false,
            sigma: options.sigma,
            suspicion: options.suspicion,
            reference: options.reference.as_deref(),
            weigh_rows: options.weigh_rows || options.certify,
            certify: options.certify,
            given: Prior::new(&survey.finite, options.weights),
            prior: Prior::new(&absurd.present, options.weights),
            fenced: &absurd.rows,
            seed: options.seed ^ survey.checksum,
        };
        let fenced = task.given.usable - task.prior.usable;
        Ok(match task.eps {
            Some(eps) if fenced > task.budget(eps) => task.without_eps(),
            _ => task,
        })
    }

    pub fn without_eps(&self) -> Self {
        Self {
            eps: None,
            eps_is_refuted: self.eps.is_some(),
            ..*self
        }
    }

    /// The weight that groups must leave: a majority, and what `eps` allows for.
    pub fn least_after_groups(&self) -> f64 {
        self.least(BUDGET)
    }

    /// The same for the net, whose proof needs it to take up to twice `eps`.
    pub fn least_after_net(&self) -> f64 {
        self.least(BUDGET + 2.0)
    }

    fn least(&self, times_eps: f64) -> f64 {
        let total = self.prior.total;
        let majority = total / 2.0 * (1.0 + ROUNDING);
        self.eps
            .map_or(majority, |eps| {
                majority.max(total - self.budget(times_eps * eps))
            })
            .min(self.prior.usable)
    }

    /// This share of the weight, rounded up to whole rows.
    fn budget(&self, share: f64) -> f64 {
        let row = self.prior.usable / self.prior.count as f64;
        ((share * self.prior.total / row - ROUNDING).ceil() + ROUNDING) * row
    }
}
