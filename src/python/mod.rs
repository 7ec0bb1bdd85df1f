//! The only code that knows PyO3.

mod arrays;
mod depth;
mod errors;
mod linalg;
mod mean;
mod remote;
mod sparse;
mod training;
mod transport;
mod work;

use pyo3::prelude::*;

use work::{run, run_with_progress};

#[pymodule]
fn _robustcore(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    depth::register(module)?;
    linalg::register(module)?;
    remote::register(module)?;
    transport::register(module)?;
    training::register(module)?;
    mean::register(module)
}
