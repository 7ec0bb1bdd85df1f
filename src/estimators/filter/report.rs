//! What the filter tells its user besides the mean.

use ndarray::Array1;

use crate::error::Result;
use crate::estimators::fit::{Reason, Step};
use crate::estimators::frame::{Located, distance};
use crate::estimators::spectrum::weighted_mean;
use crate::exec::Exec;
use crate::rows::{Rows, Survey};

/// The steps that removed the non-finite rows and the far ones, where there were any.
pub fn screening(
    exec: &Exec,
    rows: &dyn Rows,
    located: &Located,
    survey: &Survey,
    far: Vec<usize>,
    estimate: &Array1<f64>,
) -> Result<Vec<Step>> {
    let n = survey.finite.len();
    let mut far_distance = f64::NAN;
    if !far.is_empty() {
        let mut members = vec![0.0; n];
        far.iter().for_each(|&i| members[i] = 1.0);
        let mean = weighted_mean(exec, rows, &located.frame, &members)?;
        far_distance = distance(mean.view(), estimate.view());
    }
    let non_finite = (0..n).filter(|&i| !survey.finite[i]).collect();
    let groups = [
        (Reason::NonFinite, non_finite, f64::NAN),
        (Reason::Far, far, far_distance),
    ];
    let steps = groups.map(|(reason, rows, distance)| Step {
        reason,
        weight: rows.len() as f64,
        rows,
        distance,
        confidence: 1.0,
        columns: Vec::new(),
    });
    Ok(steps
        .into_iter()
        .filter(|step| !step.rows.is_empty())
        .collect())
}
