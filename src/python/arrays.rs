//! NumPy arrays as rows, without a copy.

use std::marker::PhantomData;

use half::{bf16, f16};
use ndarray::ArrayView2;
use numpy::{PyArray2, PyArrayDescrMethods, PyArrayMethods, PyReadonlyArray2};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::rows::{Dense, Element, Rows};

/// Lends a 2-D array of bools, integers or floats, with any strides, to `body`.
///
/// Only an array that is misaligned, byte-swapped or of extended precision is copied.
pub fn with_rows<R>(
    array: &Bound<'_, PyAny>,
    body: impl FnOnce(&dyn Rows) -> PyResult<R>,
) -> PyResult<R> {
    with_chunk(array, 0, body)
}

/// `with_rows` for a chunk that starts at row `first_row` of a larger table.
pub fn with_chunk<R>(
    array: &Bound<'_, PyAny>,
    first_row: usize,
    body: impl FnOnce(&dyn Rows) -> PyResult<R>,
) -> PyResult<R> {
    body(&*borrow(array)?.rows(first_row))
}

/// A read-only borrow of an array, whatever its dtype.
trait Borrowed {
    fn rows(&self, first_row: usize) -> Box<dyn Rows + '_>;
}

impl<T: Element + numpy::Element> Borrowed for PyReadonlyArray2<'_, T> {
    fn rows(&self, first_row: usize) -> Box<dyn Rows + '_> {
        Box::new(Dense::new(self.as_array()).with_first_row(first_row))
    }
}

/// `f16` or `bf16`, borrowed through its bits.
struct Halves<'py, T>(PyReadonlyArray2<'py, u16>, PhantomData<T>);

impl<T: Element> Borrowed for Halves<'_, T> {
    fn rows(&self, first_row: usize) -> Box<dyn Rows + '_> {
        let cells = self.0.as_array().raw_view().cast::<T>();
        // SAFETY: both types are transparent wrappers of `u16`, and `self` holds the borrow.
        let view: ArrayView2<'_, T> = unsafe { cells.deref_into_view() };
        Box::new(Dense::new(view).with_first_row(first_row))
    }
}

fn borrow<'py>(array: &Bound<'py, PyAny>) -> PyResult<Box<dyn Borrowed + 'py>> {
    let untyped = array.cast::<PyUntypedArray>()?;
    if untyped.ndim() != 2 {
        let message = format!("expected a 2-D array, not a {}-D one", untyped.ndim());
        return Err(PyValueError::new_err(message));
    }
    let dtype = untyped.dtype();
    let size = dtype.itemsize();
    // NumPy has no bfloat16, so `_checks.py` wraps the bits in a field of that name.
    if dtype.names().is_some_and(|names| names == ["bfloat16"]) {
        let bits = typed(&array.call_method1("view", ("u2",))?)?;
        if bits.is_aligned() {
            return Ok(Box::new(Halves::<bf16>(bits, PhantomData)));
        }
    }
    if !b"biuf".contains(&dtype.kind()) {
        return Err(PyTypeError::new_err(format!(
            "expected real numbers, not dtype {dtype}"
        )));
    }
    // rust-numpy would silently misread a field of a packed record array.
    let readable = size <= size_of::<f64>()
        && dtype.is_native_byteorder() != Some(false)
        && untyped.is_aligned()
        && untyped
            .strides()
            .iter()
            .all(|step| step.unsigned_abs().is_multiple_of(size));
    let size = size.min(size_of::<f64>());
    let array = match readable {
        true => array.clone(),
        false => array.call_method1("astype", (format!("={}{size}", dtype.kind() as char),))?,
    };
    let bits = || array.call_method1("view", (format!("u{size}"),));
    Ok(match (dtype.kind(), size) {
        (b'f', 2) => Box::new(Halves::<f16>(typed(&bits()?)?, PhantomData)),
        (b'f', 4) => Box::new(typed::<f32>(&array)?),
        (b'f', _) => Box::new(typed::<f64>(&array)?),
        (b'i', 1) => Box::new(typed::<i8>(&array)?),
        (b'i', 2) => Box::new(typed::<i16>(&array)?),
        (b'i', 4) => Box::new(typed::<i32>(&array)?),
        (b'i', _) => Box::new(typed::<i64>(&array)?),
        (_, 1) => Box::new(typed::<u8>(&bits()?)?),
        (_, 2) => Box::new(typed::<u16>(&array)?),
        (_, 4) => Box::new(typed::<u32>(&array)?),
        _ => Box::new(typed::<u64>(&array)?),
    })
}

fn typed<'py, T: numpy::Element>(array: &Bound<'py, PyAny>) -> PyResult<PyReadonlyArray2<'py, T>> {
    Ok(array.cast::<PyArray2<T>>()?.try_readonly()?)
}
