//! The solver behind `robustcore.shift.earth_mover_distance`.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::run_with_progress;
use crate::transport;

#[pyfunction]
fn least_mean_cost(costs: PyReadonlyArray2<f64>, progress: Py<PyAny>) -> PyResult<f64> {
    let (py, costs) = (costs.py(), costs.as_array());
    run_with_progress(py, 1, Some(progress), |exec| {
        transport::least_mean_cost(exec, costs)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(least_mean_cost, module)?)
}
