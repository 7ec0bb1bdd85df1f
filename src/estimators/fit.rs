//! What a filtering estimator is told, and what it gives back.

use ndarray::{Array1, ArrayView2};

use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// An upper bound on the corrupted share of all weight, that of non-finite rows included.
    pub eps: Option<f64>,
    /// An upper bound on the clean rows' standard deviation in any direction.
    pub sigma: Option<f64>,
    pub seed: u64,
    /// Whether to spend passes on `Fit::top_eigenvalue`. The mean is the same either way.
    pub certify: bool,
    /// Whether to fill `Fit::weights` even without `certify`.
    pub weigh_rows: bool,
    /// Sample weights: finite, not negative, and the largest is 1. `None` if all are equal.
    pub weights: Option<&'a [f64]>,
    /// Whether the wild cells have been left out one by one already.
    pub cells_are_fenced: bool,
    /// Added to every group's log-odds, where a fault is likelier than usual.
    pub suspicion: f32,
    /// Trusted rows: finite, at least 5, with the table's columns. They are not averaged in.
    pub reference: Option<ArrayView2<'a, f64>>,
}

/// Why rows lost weight, or were suspected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// NaN, infinity or a masked cell.
    NonFinite,
    /// Much farther from the centre than the other rows.
    Far,
    /// A group that stands apart along one direction.
    Separated,
    /// A group that is much tighter than the other rows.
    Tight,
    /// A group that overlaps the other rows, and explains a spike in the spectrum.
    Overlapping,
    /// Down-weighted by the spectral filter.
    Spectral,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub reason: Reason,
    /// The rows that lost at least half of their remaining weight here, in ascending order.
    pub rows: Vec<usize>,
    /// The total weight lost, in units of the mean sample weight.
    pub weight: f64,
    /// From the mean of what was lost to the estimate, in the data's units. NaN if undefined.
    pub distance: f64,
    /// How sure it is that the rows are foreign, from 0 to 1. NaN where none is computed.
    pub confidence: f64,
    /// The columns that carry the step, the largest first. May be empty.
    pub columns: Vec<usize>,
}

/// The columns with the largest `offsets`, the largest first.
pub fn carrying_columns(offsets: &Array1<f64>) -> Vec<usize> {
    /// At most so many are named, and none with under this share of the largest offset.
    const LIMITS: (usize, f64) = (8, 1.0 / 3.0);
    let least = LIMITS.1 * offsets.fold(f64::MIN_POSITIVE, |most, x| most.max(x.abs()));
    let mut columns: Vec<_> = (0..offsets.len())
        .filter(|&j| offsets[j].abs() >= least)
        .collect();
    let order = |&a: &usize, &b: &usize| {
        offsets[b]
            .abs()
            .total_cmp(&offsets[a].abs())
            .then(a.cmp(&b))
    };
    if columns.len() > LIMITS.0 {
        columns.select_nth_unstable_by(LIMITS.0, order);
        columns.truncate(LIMITS.0);
    }
    columns.sort_unstable_by(order);
    columns
}

#[derive(Clone, Debug, Default)]
pub struct Fit {
    /// Under `weights` times the sample weights.
    pub mean: Array1<f64>,
    /// The share of its own weight that each row keeps; a finite row of weight zero keeps 1.
    /// May be empty unless `certify` or `weigh_rows` is set.
    pub weights: Vec<f64>,
    /// Of the weighted covariance, in the data's units, with the allowance for Lanczos' error.
    pub top_eigenvalue: Option<f64>,
    pub converged: bool,
    pub steps: Vec<Step>,
    /// Groups that stood out but were kept; `weight` is what they would have lost.
    pub doubts: Vec<Step>,
    /// The trusted rows do not look like the rows that were kept.
    pub reference_disagrees: bool,
    /// More rows are plainly wrong than `eps` allows for, so it was ignored.
    pub eps_is_refuted: bool,
}

impl Fit {
    /// With nothing to report.
    pub fn of(mean: Array1<f64>) -> Self {
        Self {
            mean,
            converged: true,
            ..Self::default()
        }
    }
}

pub type Estimator = fn(&Exec, &dyn Rows, &Survey, &Options) -> Result<Fit>;

/// The rows that have weight but are not finite.
pub struct NonFinite {
    pub rows: usize,
    /// They hold less than half of the weight, so the others can be averaged.
    pub is_minority: bool,
}

impl NonFinite {
    pub fn among(finite: &[bool], weights: Option<&[f64]>) -> Self {
        let Some(weights) = weights else {
            let rows = finite.len() - super::prior::count(finite);
            let is_minority = 2 * rows < finite.len();
            return Self { rows, is_minority };
        };
        let (mut rows, mut lost, mut left) = (0, 0.0, 0.0);
        for (&finite, &weight) in finite.iter().zip(weights) {
            rows += usize::from(!finite && weight > 0.0);
            *(if finite { &mut left } else { &mut lost }) += weight;
        }
        let is_minority = lost < left;
        Self { rows, is_minority }
    }
}
