//! What the filter tells its user besides the mean.

use ndarray::{Array1, s};

use super::descent::{Descent, raise_deviations};
use crate::error::Result;
use crate::estimators::fit::{Reason, Step};
use crate::estimators::frame::{Located, distance};
use crate::estimators::spectrum::weighted_mean;
use crate::exec::Exec;
use crate::rows::{Frame, Rows, Survey};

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

/// How many standard deviations each row lies out, along the directions that were filtered or
/// along the final top eigenvector. A far row is measured by its whole length.
pub fn scores(
    exec: &Exec,
    rows: &dyn Rows,
    frame: &Frame,
    descent: &Descent,
    steps: &[Step],
) -> Result<Vec<f64>> {
    let (spectrum, mut deviations) = (&descent.spectrum, descent.deviations.clone());
    let (top, variance) = (spectrum.vectors.slice(s![..1, ..]), spectrum.values[0]);
    let seen = rows.project(exec, frame, top)?;
    raise_deviations(
        &mut deviations,
        &seen.coordinates,
        &top.dot(&spectrum.mean),
        &Array1::ones(1),
        variance,
    );
    let mut scores: Vec<_> = deviations.into_iter().map(f64::from).collect();
    for step in steps.iter().filter(|step| step.reason != Reason::Spectral) {
        for &i in &step.rows {
            // `min` turns NaN into infinity.
            scores[i] = (f64::from(seen.squared_norms[i]) / variance)
                .sqrt()
                .min(f64::INFINITY);
        }
    }
    Ok(scores)
}
