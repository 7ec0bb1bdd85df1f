//! The filtering estimators.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::with_rows;
use super::remote::Remote;
use super::run_with_progress;
use crate::error::Result;
use crate::estimators::auto;
use crate::estimators::filter::{self, Scores};
use crate::estimators::fit::{Fit, NonFinite, Options, Reason, Step};
use crate::exec::Exec;
use crate::rows::{Rows, Survey};

type Estimator = fn(&Exec, &dyn Rows, &Survey, &Options) -> Result<Fit>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_mean, module)?)
}

fn estimator(method: &str) -> PyResult<Estimator> {
    Ok(match method {
        "auto" => auto::fit,
        "filter" => |exec, rows, survey, options| {
            filter::fit(exec, rows, survey, options, Scores::TopEigenvector)
        },
        "que" => |exec, rows, survey, options| {
            filter::fit(exec, rows, survey, options, Scores::QuantumEntropy)
        },
        _ => return Err(PyValueError::new_err(format!("unknown method {method:?}"))),
    })
}

/// The number of non-finite rows that have weight, and the fit's fields unless those rows are
/// too many, or any at all without `omit`. Without `certify`, there is no account of the rows.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are `robust_mean`'s")]
fn fit_mean<'py>(
    rows: &Bound<'py, PyAny>,
    method: &str,
    eps: Option<f64>,
    sigma: Option<f64>,
    seed: u64,
    certify: bool,
    omit: bool,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    reference: Option<PyReadonlyArray2<'py, f64>>,
    n_threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<(usize, Option<Bound<'py, PyDict>>)> {
    let (py, estimate) = (rows.py(), estimator(method)?);
    let options = Options {
        eps,
        sigma,
        seed,
        certify,
        weigh_rows: false,
        weights: weights.as_ref().map(|w| w.as_slice()).transpose()?,
        reference: reference.as_ref().map(|rows| rows.as_array()),
    };
    let work = |rows: &dyn Rows, n_threads| {
        run_with_progress(py, n_threads, progress, |exec| {
            let _room = crate::memory::Reserve::for_table(rows.shape())?;
            let survey = rows.survey(exec)?;
            let lost = NonFinite::among(&survey.finite, options.weights);
            let fit = (lost.rows == 0 || omit && lost.is_minority)
                .then(|| estimate(exec, rows, &survey, &options));
            Ok((lost.rows, fit.transpose()?))
        })
    };
    let (non_finite, fit) = match rows.is_instance_of::<numpy::PyUntypedArray>() {
        true => with_rows(rows, |rows| work(rows, n_threads))?,
        // Only the calling thread hears Ctrl-C while Python waits for a pass.
        false => work(&Remote::new(rows)?, 1)?,
    };
    Ok((
        non_finite,
        fit.map(|fit| fields(py, fit, certify)).transpose()?,
    ))
}

fn fields(py: Python<'_>, fit: Fit, certify: bool) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("mean", fit.mean.into_pyarray(py))?;
    if fit.reference_disagrees {
        fields.set_item("reference_disagrees", true)?;
    }
    if certify {
        let positions = |list: Vec<usize>| {
            let signed: Vec<_> = list.into_iter().map(|i| i as isize).collect();
            signed.into_pyarray(py)
        };
        let tuples = |steps: Vec<Step>| -> Vec<_> {
            let tuple = |step: Step| {
                (
                    name(step.reason),
                    positions(step.rows),
                    step.weight,
                    step.distance,
                    step.confidence,
                    positions(step.columns),
                )
            };
            steps.into_iter().map(tuple).collect()
        };
        fields.set_item("weights", fit.weights.into_pyarray(py))?;
        fields.set_item("scores", fit.scores.into_pyarray(py))?;
        fields.set_item("top_eigenvalue", fit.top_eigenvalue)?;
        fields.set_item("converged", fit.converged)?;
        fields.set_item("steps", tuples(fit.steps))?;
        fields.set_item("doubts", tuples(fit.doubts))?;
    }
    Ok(fields)
}

fn name(reason: Reason) -> &'static str {
    match reason {
        Reason::NonFinite => "non-finite",
        Reason::Far => "far",
        Reason::Separated => "separated",
        Reason::Tight => "tight",
        Reason::Overlapping => "overlapping",
        Reason::Spectral => "spectral",
    }
}
