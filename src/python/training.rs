//! The default estimator under a rule that Python gives, so that a script can fit that rule.

use ndarray::{Array1, Array2};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use super::arrays::with_rows;
use super::run;
use crate::error::Result;
use crate::estimators::auto::{self, Judge, Losses, Measures};
use crate::estimators::fit::Options;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MEASURES", Measures::NAMES)?;
    module.add_function(wrap_pyfunction!(judged_mean, module)?)
}

struct Callbacks {
    odds: Py<PyAny>,
    observe: Option<Py<PyAny>>,
}

fn table(measures: &[Measures]) -> Array2<f32> {
    Array2::from(
        measures
            .iter()
            .map(|measures| measures.0)
            .collect::<Vec<_>>(),
    )
}

impl Judge for Callbacks {
    fn odds(&self, measures: &[Measures]) -> Result<Vec<f32>> {
        Ok(Python::attach(|py| {
            let odds = self.odds.call1(py, (table(measures).into_pyarray(py),))?;
            Ok::<_, PyErr>(
                odds.extract::<PyReadonlyArray1<f32>>(py)?
                    .as_array()
                    .to_vec(),
            )
        })?)
    }

    fn observe(
        &self,
        rows: &[usize],
        weights: &[f32],
        groups: &[(Measures, Losses)],
    ) -> Result<()> {
        let Some(observe) = self.observe.as_ref().filter(|_| !groups.is_empty()) else {
            return Ok(());
        };
        let mut lost = Array2::zeros((groups.len(), rows.len()));
        for (j, (_, losses)) in groups.iter().enumerate() {
            losses.iter().for_each(|&(i, loss)| lost[[j, i]] = loss);
        }
        let measures: Vec<_> = groups.iter().map(|group| group.0).collect();
        Ok(Python::attach(|py| {
            let (rows, weights) = (rows.to_pyarray(py), weights[..rows.len()].to_pyarray(py));
            let (measures, lost) = (table(&measures).into_pyarray(py), lost.into_pyarray(py));
            observe.call1(py, (rows, weights, measures, lost)).map(drop)
        })?)
    }

    fn is_observing(&self) -> bool {
        self.observe.is_some()
    }
}

/// `odds(measures)` judges the groups, and `observe(rows, weights, measures, losses)` sees each look.
#[pyfunction]
fn judged_mean<'py>(
    rows: &Bound<'py, PyAny>,
    eps: Option<f64>,
    reference: Option<PyReadonlyArray2<'py, f64>>,
    odds: Py<PyAny>,
    observe: Option<Py<PyAny>>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, judge) = (rows.py(), Callbacks { odds, observe });
    let options = Options {
        eps,
        cells_are_fenced: true,
        reference: reference.as_ref().map(|rows| rows.as_array()),
        ..Options::default()
    };
    let mean: Array1<f64> = with_rows(rows, |rows| {
        run(py, 1, |exec| {
            Ok(auto::fit_with(&judge, exec, rows, &rows.survey(exec)?, &options)?.mean)
        })
    })?;
    Ok(mean.into_pyarray(py))
}
