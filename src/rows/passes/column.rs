//! A table of one column, on which kernels run across the rows.

use ndarray::ArrayView2;

use super::Pass;
use crate::rows::cells::Block;
use crate::rows::kernels::{Lookahead, Panel, Real};

/// Partial sums, so that additions do not wait for each other.
const LANES: usize = 8;

impl Pass<'_> {
    /// The tile's cells in the frame, if they are the table's only column.
    pub(super) fn lone_column<P: Real>(&self, tile: &Block) -> Option<Panel<P>> {
        (self.cells.dim().1 == 1 && !self.cells.runs_are_rows()).then(|| {
            let (mut z, ahead) = (Panel::flat(1, tile.rows.len()), &mut Lookahead::default());
            self.packer(&tile.columns)
                .pack_transposed(&tile.rows, &mut z, ahead);
            self.exec.advance(tile.cells() as u64);
            z
        })
    }
}

/// One line per direction, and a last one of squares.
pub fn project<P: Real>(z: &[P], directions: ArrayView2<f64>) -> Panel<P> {
    let mut lines = Panel::flat(directions.nrows() + 1, z.len());
    for (j, &direction) in directions.iter().enumerate() {
        let direction = P::from_f64(direction);
        lines
            .row_mut(j)
            .iter_mut()
            .zip(z)
            .for_each(|(to, &z)| *to = z * direction);
    }
    lines
        .row_mut(directions.nrows())
        .iter_mut()
        .zip(z)
        .for_each(|(to, &z)| *to = z * z);
    lines
}

/// One sum per line of coefficients. A cell with none adds nothing, even if it is NaN.
pub fn accumulate<P: Real>(z: &[P], coefficients: ArrayView2<f64>) -> Panel<P> {
    let mut sums = Panel::flat(coefficients.nrows(), 1);
    for (j, line) in coefficients.rows().into_iter().enumerate() {
        let (line, mut lanes) = (line.as_standard_layout(), [0.0; LANES]);
        let term = |factor: f64, z: P| factor * if factor == 0.0 { 0.0 } else { z.into() };
        let (factors, last) = line
            .as_slice()
            .expect("standard layout")
            .as_chunks::<LANES>();
        let (cells, last_cells) = z.as_chunks::<LANES>();
        for (factors, cells) in factors.iter().zip(cells) {
            (0..LANES).for_each(|lane| lanes[lane] += term(factors[lane], cells[lane]));
        }
        let rest = last
            .iter()
            .zip(last_cells)
            .map(|(&factor, &z)| term(factor, z));
        sums.row_mut(j)[0] = P::from_f64(lanes.into_iter().chain(rest).sum());
    }
    sums
}
