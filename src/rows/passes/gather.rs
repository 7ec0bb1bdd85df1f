//! Copies of chosen rows.

use std::ops::Range;

use ndarray::{Array2, Axis};

use super::{BAND, Pass, pieces, sized};
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::cells::{Cells, Read};
use crate::rows::output;

/// Cells that one task copies.
const TASK_CELLS: usize = 1 << 16;
/// The most rows that one task folds.
const FOLDED_ROWS: usize = 64;
/// The work, in `Lookahead`'s units, of fetching a cell from anywhere and storing it afresh.
const CELL_WORK: usize = 4;

pub fn gather(
    exec: &Exec,
    cells: &dyn Cells,
    rows: &[usize],
    columns: Range<usize>,
) -> Result<Array2<f64>> {
    let mut values = output::zeros((rows.len(), columns.len()))?;
    let height = task_rows(columns.len());
    sized(exec, CELL_WORK * values.len(), |exec| {
        let parts = values
            .axis_chunks_iter_mut(Axis(0), height)
            .zip(rows.chunks(height));
        exec.for_each(parts, |_, (part, rows)| {
            Read::<f64>::gather(cells, rows, columns.clone(), part)
        })
    })?;
    Ok(values)
}

impl Pass<'_> {
    /// Column `j` is added to column `j % width`.
    pub fn gather(&self, rows: &[usize], width: usize) -> Result<Array2<f32>> {
        let d = self.cells.dim().1;
        let width = width.min(d);
        let mut sample = output::zeros((rows.len(), width))?;
        // Each task prepares the frame of every column anew, so folding wants few and tall ones.
        let height = match width < d {
            true => rows.len().div_ceil(2).clamp(1, FOLDED_ROWS),
            false => task_rows(d),
        };
        let cells = sample.as_slice_mut().expect("it is in row-major order");
        sized(self.exec, CELL_WORK * rows.len() * d, |exec| {
            let parts = cells
                .chunks_mut(height * width.max(1))
                .zip(rows.chunks(height));
            exec.for_each(parts, |_, (part, rows)| {
                for band in pieces(0..width, BAND) {
                    self.packer(&band)
                        .gather(rows, &mut part[band.start..], width);
                }
                let mut line = vec![0.0; if width < d { width } else { 0 }];
                for band in pieces(width..d, width.max(1)).take_while(|_| exec.check().is_ok()) {
                    let mut packer = self.packer(&band);
                    for (sums, &i) in part.chunks_mut(width).zip(rows) {
                        packer.gather(&[i], &mut line, width);
                        sums.iter_mut()
                            .zip(&line[..band.len()])
                            .for_each(|(sum, z)| *sum += z);
                    }
                }
            })
        })?;
        Ok(sample)
    }
}

/// At least a cache line's worth, which neighbours in a column share.
fn task_rows(columns: usize) -> usize {
    (TASK_CELLS / columns.max(1)).max(16)
}
