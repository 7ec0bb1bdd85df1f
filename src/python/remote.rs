//! Rows that come in chunks, such as on Dask workers: the two ends of a pass over them.
//!
//! `Remote` hands each pass to a Python object, which calls the `chunk_*` functions on every
//! chunk and joins their results.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, ToPyArray};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;

use super::arrays::{with_chunk, with_rows};
use super::run;
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Breach, Cell, Frame, Limits, Moments, Projection, Rows, Sieve, Strays, Survey};

type Vector<'py, T = f64> = Bound<'py, PyArray1<T>>;
type Matrix<'py, T = f64> = Bound<'py, PyArray2<T>>;
/// The centre and the gain.
type FrameArrays<'py> = (PyReadonlyArray1<'py, f64>, PyReadonlyArray1<'py, f64>);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(chunk_survey, module)?)?;
    module.add_function(wrap_pyfunction!(chunk_strays, module)?)?;
    module.add_function(wrap_pyfunction!(chunk_project, module)?)?;
    module.add_function(wrap_pyfunction!(chunk_accumulate, module)?)?;
    module.add_function(wrap_pyfunction!(chunk_powers, module)?)?;
    module.add_function(wrap_pyfunction!(chunk_scatter, module)?)?;
    module.add_function(wrap_pyfunction!(chunk_gram, module)?)
}

pub struct Remote {
    passes: Py<PyAny>,
    shape: (usize, usize),
}

impl Remote {
    pub fn new(passes: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            shape: passes.getattr("shape")?.extract()?,
            passes: passes.clone().unbind(),
        })
    }

    fn call<'py>(
        &self,
        py: Python<'py>,
        method: &str,
        arguments: impl PyCallArgs<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.passes.bind(py).call_method1(method, arguments)
    }

    /// Runs `body` with the GIL, and counts it as one pass.
    fn pass<T>(&self, exec: &Exec, body: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        let result = Python::attach(body)?;
        exec.advance(self.shape.0 as u64 * self.shape.1 as u64);
        exec.check().map(|()| result)
    }

    fn moments(
        &self,
        exec: &Exec,
        frame: &Frame,
        weights: &[f64],
        directions: Option<ArrayView2<f64>>,
    ) -> Result<Moments> {
        self.pass(exec, |py| {
            let directions = directions.map(|directions| directions.to_pyarray(py));
            let arguments = (frame_arrays(py, frame), weights.to_pyarray(py), directions);
            let (first, trace, second) = self.call(py, "scatter", arguments)?.extract()?;
            Ok(Moments {
                first: vector(first)?,
                trace,
                second: matrix(second)?,
            })
        })
    }
}

impl Rows for Remote {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn survey(&self, exec: &Exec) -> Result<Survey> {
        self.pass(exec, |py| {
            let (finite, checksum) = self.call(py, "survey", ())?.extract()?;
            let finite = vector(finite)?.to_vec();
            Ok(Survey {
                finite,
                checksum,
                ranges: None,
            })
        })
    }

    fn strays(&self, exec: &Exec, sieve: Sieve) -> Result<Strays> {
        self.pass(exec, |py| {
            let limits = [sieve.fence, sieve.watch]
                .map(|Limits { low, high }| (low.to_pyarray(py), high.to_pyarray(py)));
            let (breaches, places, values) = self
                .call(py, "strays", (limits, sieve.skipped.to_pyarray(py)))?
                .extract()?;
            let (breaches, places) = (matrix::<usize>(breaches)?, matrix::<usize>(places)?);
            let breach = |line: ArrayView1<usize>| Breach {
                row: line[0],
                cells: line[1] as u32,
                column: line[2] as u32,
            };
            let cell = |(place, value): (ArrayView1<usize>, f64)| Cell {
                row: place[0],
                column: place[1],
                value,
            };
            Ok(Strays {
                breaches: breaches.outer_iter().map(breach).collect(),
                watched: places.outer_iter().zip(vector(values)?).map(cell).collect(),
            })
        })
    }

    fn gather(&self, _: &Exec, rows: &[usize], columns: Range<usize>) -> Result<Array2<f64>> {
        Ok(Python::attach(|py| {
            matrix(self.call(
                py,
                "gather",
                (rows.to_pyarray(py), columns.start, columns.end),
            )?)
        })?)
    }

    fn gather_folded(
        &self,
        _: &Exec,
        frame: &Frame,
        rows: &[usize],
        width: usize,
    ) -> Result<Array2<f32>> {
        Ok(Python::attach(|py| {
            matrix(self.call(
                py,
                "gather_folded",
                (frame_arrays(py, frame), rows.to_pyarray(py), width),
            )?)
        })?)
    }

    fn project(
        &self,
        exec: &Exec,
        frame: &Frame,
        directions: ArrayView2<f64>,
    ) -> Result<Projection> {
        self.pass(exec, |py| {
            let arguments = (frame_arrays(py, frame), directions.to_pyarray(py));
            let (coordinates, squared_norms) = self.call(py, "project", arguments)?.extract()?;
            Ok(Projection {
                coordinates: matrix(coordinates)?,
                squared_norms: vector(squared_norms)?.to_vec(),
            })
        })
    }

    fn accumulate(
        &self,
        exec: &Exec,
        frame: &Frame,
        coefficients: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        self.pass(exec, |py| {
            let arguments = (frame_arrays(py, frame), coefficients.to_pyarray(py));
            matrix(self.call(py, "accumulate", arguments)?)
        })
    }

    fn scatter_times(
        &self,
        exec: &Exec,
        frame: &Frame,
        weights: &[f64],
        directions: ArrayView2<f64>,
    ) -> Result<Moments> {
        self.moments(exec, frame, weights, Some(directions))
    }

    fn scatter(&self, exec: &Exec, frame: &Frame, weights: &[f64]) -> Result<Moments> {
        self.moments(exec, frame, weights, None)
    }

    fn gram(&self, exec: &Exec, frame: &Frame) -> Result<Array2<f64>> {
        self.pass(exec, |py| {
            matrix(self.call(py, "gram", (frame_arrays(py, frame),))?)
        })
    }
}

#[pyfunction]
fn chunk_survey<'py>(
    chunk: &Bound<'py, PyAny>,
    first_row: usize,
    n_threads: usize,
) -> PyResult<(Vector<'py, bool>, u64)> {
    let py = chunk.py();
    let survey = with_chunk(chunk, first_row, |rows| {
        run(py, n_threads, |exec| rows.survey(exec))
    })?;
    Ok((survey.finite.into_pyarray(py), survey.checksum))
}

/// `limits` are the fence and the watch, each as its lows and highs. Gives the breaches as (row,
/// cells, column), and the watched cells as (row, column) and their values.
#[pyfunction]
fn chunk_strays<'py>(
    chunk: &Bound<'py, PyAny>,
    limits: [FrameArrays<'py>; 2],
    skipped: PyReadonlyArray1<'py, usize>,
    first_row: usize,
    n_threads: usize,
) -> PyResult<(Matrix<'py, usize>, Matrix<'py, usize>, Vector<'py>)> {
    let py = chunk.py();
    let [fence, watch] = &limits.map(|(low, high)| Limits {
        low: low.as_array().to_vec(),
        high: high.as_array().to_vec(),
    });
    let skipped = skipped.as_slice()?;
    let Strays { breaches, watched } = with_chunk(chunk, 0, |rows| {
        run(py, n_threads, |exec| {
            rows.strays(
                exec,
                Sieve {
                    fence,
                    watch,
                    skipped,
                },
            )
        })
    })?;
    let breach = |b: &Breach| [first_row + b.row, b.cells as usize, b.column as usize];
    let place = |cell: &Cell| [first_row + cell.row, cell.column];
    Ok((
        Array2::from(breaches.iter().map(breach).collect::<Vec<_>>()).into_pyarray(py),
        Array2::from(watched.iter().map(place).collect::<Vec<_>>()).into_pyarray(py),
        PyArray1::from_iter(py, watched.iter().map(|cell| cell.value)),
    ))
}

#[pyfunction]
fn chunk_project<'py>(
    chunk: &Bound<'py, PyAny>,
    frame: FrameArrays<'py>,
    directions: PyReadonlyArray2<'py, f64>,
    n_threads: usize,
) -> PyResult<(Matrix<'py, f32>, Vector<'py, f32>)> {
    let (py, directions) = (chunk.py(), directions.as_array());
    let seen = on_chunk(chunk, frame, n_threads, |exec, rows, frame| {
        rows.project(exec, frame, directions)
    })?;
    Ok((
        seen.coordinates.into_pyarray(py),
        seen.squared_norms.into_pyarray(py),
    ))
}

#[pyfunction]
fn chunk_powers<'py>(
    chunk: &Bound<'py, PyAny>,
    frame: FrameArrays<'py>,
    weights: PyReadonlyArray1<'py, f64>,
    n_threads: usize,
) -> PyResult<Matrix<'py>> {
    let weights = weights.as_slice()?;
    let sums = on_chunk(chunk, frame, n_threads, |exec, rows, frame| {
        rows.powers(exec, frame, weights)
    })?;
    Ok(sums.into_pyarray(chunk.py()))
}

#[pyfunction]
fn chunk_accumulate<'py>(
    chunk: &Bound<'py, PyAny>,
    frame: FrameArrays<'py>,
    coefficients: PyReadonlyArray2<'py, f64>,
    n_threads: usize,
) -> PyResult<Matrix<'py>> {
    let coefficients = coefficients.as_array();
    let sums = on_chunk(chunk, frame, n_threads, |exec, rows, frame| {
        rows.accumulate(exec, frame, coefficients)
    })?;
    Ok(sums.into_pyarray(chunk.py()))
}

#[pyfunction]
fn chunk_scatter<'py>(
    chunk: &Bound<'py, PyAny>,
    frame: FrameArrays<'py>,
    weights: PyReadonlyArray1<'py, f64>,
    directions: Option<PyReadonlyArray2<'py, f64>>,
    n_threads: usize,
) -> PyResult<(Vector<'py>, f64, Matrix<'py>)> {
    let (py, weights) = (chunk.py(), weights.as_array().to_vec());
    let directions = directions.as_ref().map(|directions| directions.as_array());
    let sums = on_chunk(
        chunk,
        frame,
        n_threads,
        |exec, rows, frame| match directions {
            Some(directions) => rows.scatter_times(exec, frame, &weights, directions),
            None => rows.scatter(exec, frame, &weights),
        },
    )?;
    Ok((
        sums.first.into_pyarray(py),
        sums.trace,
        sums.second.into_pyarray(py),
    ))
}

#[pyfunction]
fn chunk_gram<'py>(
    chunk: &Bound<'py, PyAny>,
    frame: FrameArrays<'py>,
    n_threads: usize,
) -> PyResult<Matrix<'py>> {
    let gram = on_chunk(chunk, frame, n_threads, |exec, rows, frame| {
        rows.gram(exec, frame)
    })?;
    Ok(gram.into_pyarray(chunk.py()))
}

fn on_chunk<T: Send>(
    chunk: &Bound<'_, PyAny>,
    (centre, gain): FrameArrays<'_>,
    n_threads: usize,
    pass: impl FnOnce(&Exec, &dyn Rows, &Frame) -> Result<T> + Send,
) -> PyResult<T> {
    let frame = Frame {
        centre: centre.as_array().to_owned(),
        gain: gain.as_array().to_owned(),
    };
    with_rows(chunk, |rows| {
        run(chunk.py(), n_threads, |exec| pass(exec, rows, &frame))
    })
}

fn frame_arrays<'py>(py: Python<'py>, frame: &Frame) -> (Vector<'py>, Vector<'py>) {
    (frame.centre.to_pyarray(py), frame.gain.to_pyarray(py))
}

fn vector<T: numpy::Element + Clone>(array: Bound<'_, PyAny>) -> PyResult<Array1<T>> {
    Ok(array
        .extract::<PyReadonlyArray1<T>>()?
        .as_array()
        .to_owned())
}

fn matrix<T: numpy::Element + Clone>(array: Bound<'_, PyAny>) -> PyResult<Array2<T>> {
    let array = array.extract::<PyReadonlyArray2<T>>()?;
    Ok(array.as_array().as_standard_layout().into_owned())
}
