//! The hot loops of `robustcore.depth`.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::run;
use crate::depth::{self, Cloud};
use crate::memory::Reserve;

/// Coordinates and their slack.
type Tables<'py> = (PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>);
type Counts<'py> = Bound<'py, PyArray1<i64>>;

fn cloud<'a>((values, slack): &'a Tables<'_>) -> PyResult<Cloud<'a>> {
    if !(values.is_c_contiguous() && slack.is_c_contiguous()) {
        return Err(PyValueError::new_err("expected C-contiguous arrays"));
    }
    Ok(Cloud::new(
        values.as_slice()?,
        slack.as_slice()?,
        values.shape()[1],
    )?)
}

#[pyfunction]
fn exact_depths<'py>(
    py: Python<'py>,
    points: Tables<'py>,
    rows: Tables<'py>,
    n_threads: usize,
) -> PyResult<Counts<'py>> {
    let (points, rows) = (cloud(&points)?, cloud(&rows)?);
    let counts = run(py, n_threads, |exec| {
        let counts = depth::exact_depths(exec, points, rows)?;
        Ok(Vec::from_iter(counts.into_iter().map(|count| count as i64)))
    })?;
    Ok(counts.into_pyarray(py))
}

#[pyfunction]
fn shallowest_direction<'py>(
    py: Python<'py>,
    point: Tables<'py>,
    rows: Tables<'py>,
) -> PyResult<(usize, [f64; 2])> {
    let (point, rows) = (cloud(&point)?, cloud(&rows)?);
    run(py, 1, |_| depth::shallowest_direction(point, rows))
}

#[pyfunction]
fn refine_directions<'py>(
    py: Python<'py>,
    points: Tables<'py>,
    rows: Tables<'py>,
    starts: PyReadonlyArray2<'py, f64>,
    turns: usize,
    seed: u64,
    n_threads: usize,
) -> PyResult<(Counts<'py>, Bound<'py, PyArray2<f64>>)> {
    let (points, rows, starts) = (cloud(&points)?, cloud(&rows)?, starts.as_array());
    let (counts, normals) = run(py, n_threads, |exec| {
        let refined = depth::refine_directions(exec, points, rows, starts, turns, seed)?;
        let _room = Reserve::of::<f64>(2 * starts.len())?;
        let counts = Vec::from_iter(refined.iter().map(|&(count, _)| count as i64));
        Ok((
            counts,
            Array2::from_shape_fn(starts.dim(), |(i, j)| refined[i].1[j]),
        ))
    })?;
    Ok((counts.into_pyarray(py), normals.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(exact_depths, module)?)?;
    module.add_function(wrap_pyfunction!(shallowest_direction, module)?)?;
    module.add_function(wrap_pyfunction!(refine_directions, module)?)
}
