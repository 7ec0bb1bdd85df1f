//! Small tables in which a cheap look shows that the search has nothing to find.

mod column;
mod round;

use std::cell::RefCell;

use ndarray::{Array1, arr1};

use super::constants::QUIET;
use super::task::Task;
use crate::error::Result;
use crate::estimators::fence;
use crate::estimators::fit::Options;
use crate::estimators::sorting::sort;

/// The mean of the rows within the fence, if they are quiet.
pub fn mean(task: &Task) -> Result<Option<Array1<f64>>> {
    let (n, d) = (task.prior.count, task.table.shape().1);
    let is_told = task.eps.is_some() || task.sigma.is_some() || task.reference.is_some();
    if is_told || !task.prior.even || n > QUIET.rows || n * d > QUIET.cells || n.min(d) > QUIET.rank
    {
        return Ok(None);
    }
    let rows: Vec<_> = task.prior.rows().collect();
    let mut cells = task.table.gather(task.exec, &rows, 0..d)?;
    if d > 1 {
        return round::mean(cells.view());
    }
    let cells = cells.as_slice_mut().expect("contiguous");
    sort(cells);
    Ok(column::mean(cells).map(|mean| arr1(&[mean])))
}

/// What the fence and then `mean` give on a table of one column, for the price of one sort.
pub fn mean_of_one_column(cells: &[f64], options: &Options) -> Option<f64> {
    let is_told = options.eps.is_some() || options.sigma.is_some() || options.reference.is_some();
    let wants_more = options.certify || options.weigh_rows || options.weights.is_some();
    if is_told || wants_more || !cells.iter().all(|x| x.is_finite()) {
        return None;
    }
    thread_local!(static SCRATCH: RefCell<Vec<f64>> = RefCell::default());
    SCRATCH.with_borrow_mut(|sorted| {
        cells.clone_into(sorted);
        sort(sorted);
        let within = fence::within(sorted);
        column::mean(within).filter(|_| 2 * within.len() > cells.len())
    })
}
