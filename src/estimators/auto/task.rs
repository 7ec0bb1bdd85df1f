//! What every step needs to know about the call.

use super::constants::BUDGET;
use super::prior::Prior;
use crate::error::{Error, Result};
use crate::estimators::fit::Options;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};

pub struct Task<'a> {
    pub exec: &'a Exec,
    pub table: &'a dyn Rows,
    pub eps: Option<f64>,
    pub sigma: Option<f64>,
    /// Whether the caller wants each row's weight, and whether an account and a certificate too.
    pub weigh_rows: bool,
    pub certify: bool,
    pub prior: Prior<'a>,
    /// Whoever changes a row changes the sample, so knowing the user's seed does not help them.
    pub seed: u64,
}

impl<'a> Task<'a> {
    pub fn new(
        exec: &'a Exec,
        table: &'a dyn Rows,
        survey: &'a Survey,
        options: &'a Options<'_>,
    ) -> Result<Self> {
        let prior = Prior::new(&survey.finite, options.weights);
        if prior.count == 0 {
            return Err(Error::Invalid("X has no finite row".into()));
        }
        Ok(Self {
            exec,
            table,
            eps: options.eps,
            sigma: options.sigma,
            weigh_rows: options.weigh_rows || options.certify,
            certify: options.certify,
            prior,
            seed: options.seed ^ survey.checksum,
        })
    }

    /// The weight that groups must leave: a majority, and what `eps` allows for.
    pub fn least_after_groups(&self) -> f64 {
        self.least(BUDGET)
    }

    /// The same for the net, whose proof needs it to take up to twice `eps`.
    pub fn least_after_net(&self) -> f64 {
        self.least(BUDGET + 2.0)
    }

    /// The budget is rounded up to whole rows.
    fn least(&self, times_eps: f64) -> f64 {
        let (total, row) = (
            self.prior.total,
            self.prior.usable / self.prior.count as f64,
        );
        let budget =
            |eps: f64| ((times_eps * eps * total / row * (1.0 - 1e-12)).ceil() + 1e-9) * row;
        let majority = total / 2.0 * (1.0 + 1e-9);
        self.eps
            .map_or(majority, |eps| majority.max(total - budget(eps)))
            .min(self.prior.usable)
    }
}
