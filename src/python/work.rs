//! Running the core without the GIL, while still answering Ctrl-C.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;

use crate::error::Result;
use crate::exec::Exec;
use crate::memory::Reserve;

/// Runs `work` on the calling thread, with up to `n_threads - 1` helpers.
pub fn run<T: Send>(
    py: Python<'_>,
    n_threads: usize,
    work: impl FnOnce(&Exec) -> Result<T> + Send,
) -> PyResult<T> {
    run_with_progress(py, n_threads, None, work)
}

/// Like `run`, and calls `progress(work_done)` many times a second, but never on short work.
/// An exception from it, or from a signal handler, stops the work and is raised here.
pub fn run_with_progress<T: Send>(
    py: Python<'_>,
    n_threads: usize,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Exec) -> Result<T> + Send,
) -> PyResult<T> {
    let _room = Reserve::new(0)?;
    let raised = Arc::new(OnceLock::new());
    let slot = Arc::clone(&raised);
    let exec = Exec::new(n_threads).watched(move |work_done| {
        let poll = |py: Python<'_>| {
            py.check_signals()?;
            progress
                .iter()
                .try_for_each(|report| report.call1(py, (work_done,)).map(drop))
        };
        // An interpreter that is shutting down cannot be asked, and has nothing to say.
        let outcome: PyResult<()> = Python::try_attach(poll).unwrap_or(Ok(()));
        outcome.map_err(|error| slot.set(error)).is_ok()
    });
    let outcome = py.detach(|| {
        let outcome = work(&exec);
        // Memory may have run out since the work last looked.
        exec.check().and(outcome)
    });
    match raised.get() {
        Some(error) => Err(error.clone_ref(py)),
        None => Ok(outcome?),
    }
}
