//! The one conversion between the core's errors and Python's.

use pyo3::exceptions::{
    PyFloatingPointError, PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError,
};
use pyo3::prelude::*;

use crate::error::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(message) => PyValueError::new_err(message),
            Error::Scattered { .. } => PyValueError::new_err(error.to_string()),
            Error::Numerical(_) => PyFloatingPointError::new_err(error.to_string()),
            Error::Memory(message) => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::Source(source) => match source.downcast::<PyErr>() {
                Ok(raised) => *raised,
                Err(other) => PyRuntimeError::new_err(other.to_string()),
            },
        }
    }
}

impl From<PyErr> for Error {
    fn from(raised: PyErr) -> Self {
        Error::Source(Box::new(raised))
    }
}
