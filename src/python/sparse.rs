//! The three arrays of a SciPy CSR matrix as rows, without a copy.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::rows::{Element, Sparse};

#[derive(FromPyObject)]
pub struct Csr<'py, T: numpy::Element>(
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray1<'py, i32>,
    PyReadonlyArray1<'py, T>,
    usize,
);

impl<T: Element + numpy::Element> Csr<'_, T> {
    pub fn rows(&self) -> PyResult<Sparse<'_, T>> {
        let Self(starts, columns, values, width) = self;
        let (starts, columns) = (starts.as_slice()?.into(), columns.as_slice()?.into());
        Ok(Sparse::new(
            starts,
            columns,
            values.as_slice()?.into(),
            *width,
        )?)
    }
}
