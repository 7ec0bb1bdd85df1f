//! The only code that knows PyO3.

mod arrays;
mod depth;
mod errors;
mod linalg;
mod mean;
mod remote;
mod sparse;
#[cfg(feature = "training")]
mod training;
mod transport;
mod work;

use pyo3::prelude::*;

use work::{run, run_with_progress};

/// The cores that this process may use, within its container's quota.
#[pyfunction]
fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pymodule]
fn _robustcore(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(usable_cores, module)?)?;
    depth::register(module)?;
    linalg::register(module)?;
    remote::register(module)?;
    transport::register(module)?;
    #[cfg(feature = "training")]
    training::register(module)?;
    mean::register(module)
}
