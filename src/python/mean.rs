//! The filtering estimators.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arrays::with_rows;
use super::remote::Remote;
use super::run_with_progress;
use super::sparse::Csr;
use crate::estimators::auto;
use crate::estimators::filter::{self, Scores};
use crate::estimators::fit::{Estimator, Fit, Options, Reason, Step};
use crate::estimators::groups::{self, OnRows};
use crate::estimators::job::Job;
use crate::memory::Reserve;
use crate::rows::Rows;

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
/// too many, or any at all without `omit`. Without `certify`, there is no account of the rows,
/// but with `weigh_rows` an ungrouped fit has their weights.
///
/// `rows` is an array, a tuple for `Csr`, or chunks. `groups` is each row's, and their number.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are `robust_mean`'s")]
fn fit_mean<'py>(
    rows: &Bound<'py, PyAny>,
    method: &str,
    eps: Option<f64>,
    sigma: Option<f64>,
    seed: u64,
    certify: bool,
    weigh_rows: bool,
    omit: bool,
    cells: bool,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    reference: Option<PyReadonlyArray2<'py, f64>>,
    groups: Option<(PyReadonlyArray1<'py, isize>, usize)>,
    n_threads: usize,
    progress: Option<Py<PyAny>>,
) -> PyResult<(usize, Option<Bound<'py, PyDict>>)> {
    let py = rows.py();
    let job = Job {
        estimator: estimator(method)?,
        shortcut: (method == "auto").then_some(auto::mean_of_one_column),
        omit,
        cells,
        may_copy: rows.is_instance_of::<PyUntypedArray>(),
    };
    let options = Options {
        eps,
        sigma,
        seed,
        certify,
        weigh_rows,
        cells_are_fenced: false,
        suspicion: 0.0,
        weights: weights.as_ref().map(|w| w.as_slice()).transpose()?,
        reference: reference.as_ref().map(|rows| rows.as_array()),
    };
    let groups = match &groups {
        Some((of_rows, count)) => Some((of_rows.as_slice()?, *count)),
        None => None,
    };
    let work = |table: &dyn Rows, on_rows: &OnRows, n_threads| {
        run_with_progress(py, n_threads, progress, |exec| {
            let (n, d) = table.shape();
            let _room = Reserve::for_table((n, d))?;
            // A mark and a flag for each cell.
            let _marks = cells.then(|| Reserve::of::<[u8; 2]>(n * d)).transpose()?;
            match groups {
                Some(groups) => groups::fit(exec, (n, d), groups, &options, on_rows),
                None => job.run(exec, table, &options),
            }
        })
    };
    macro_rules! dense {
        ($table:expr, $n_threads:expr) => {
            work(
                $table,
                &|exec, rows, options| groups::on_copy(&job, exec, $table, rows, options),
                $n_threads,
            )
        };
    }
    macro_rules! sparse {
        ($table:expr) => {
            work(
                $table,
                &|exec, rows, options| job.run(exec, &$table.select(rows)?, options),
                n_threads,
            )
        };
    }
    let outcome = if rows.is_instance_of::<PyUntypedArray>() {
        with_rows(rows, |table| dense!(table, n_threads))?
    } else if !rows.is_instance_of::<PyTuple>() {
        let table = &Remote::new(rows)?;
        // Only the calling thread hears Ctrl-C while Python waits for a pass.
        dense!(table, 1)?
    } else if let Ok(csr) = rows.extract::<Csr<f32>>() {
        let table = &csr.rows()?;
        sparse!(table)?
    } else {
        let csr = rows.extract::<Csr<f64>>()?;
        let table = &csr.rows()?;
        sparse!(table)?
    };
    let Some(fit) = outcome.fit else {
        return Ok((outcome.non_finite, None));
    };
    let fields = fields(py, fit, certify, certify || weigh_rows)?;
    if let Some(cells) = outcome.cells {
        fields.set_item("cells", cells.reversed_axes().into_pyarray(py))?;
    }
    Ok((outcome.non_finite, Some(fields)))
}

fn fields(py: Python<'_>, fit: Fit, certify: bool, weighed: bool) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item(intern!(py, "mean"), fit.mean.into_pyarray(py))?;
    if fit.reference_disagrees {
        fields.set_item("reference_disagrees", true)?;
    }
    if fit.eps_is_refuted {
        fields.set_item("eps_is_refuted", true)?;
    }
    if weighed {
        fields.set_item("weights", fit.weights.into_pyarray(py))?;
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
