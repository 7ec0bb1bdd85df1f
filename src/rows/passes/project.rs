//! Coordinates of rows along a few directions.

use ndarray::{Array2, ArrayView2, Axis};

use super::projector::Projector;
use super::{Pass, bands, for_each_stripe, stripe_rows, stripes};
use crate::error::Result;
use crate::rows::cells::Block;
use crate::rows::kernels::{Panel, Real, squared_norms, transpose};
use crate::rows::output;

impl Pass<'_> {
    /// `k x n` coordinates and `n` squared norms.
    pub fn project<P: Real>(&self, directions: ArrayView2<f64>) -> Result<(Array2<P>, Vec<P>)> {
        let ((n, d), k) = (self.cells.dim(), directions.nrows());
        let (stripes, bands) = (stripes(n), bands(d));
        let mut coordinates = output::zeros::<P>((k, n))?;
        let mut norms = vec![P::zero(); n];
        let parts = coordinates.axis_chunks_iter_mut(Axis(1), stripe_rows(n));
        let parts = parts.zip(norms.chunks_mut(stripe_rows(n)));
        self.sized::<P, _>(Projector::<P>::work(k, d), |exec| {
            let counts = (stripes.len(), bands.len());
            for_each_stripe(exec, counts, parts, |i, (mut coordinates, norms)| {
                let tile = |j: usize| {
                    self.project_tile::<P>(&Block::new(&stripes[i], &bands[j]), directions)
                };
                if bands.len() == 1 {
                    let part = tile(0);
                    coordinates.assign(&part.top(k));
                    norms.copy_from_slice(part.row(k));
                    return Ok(());
                }
                let mut sums = Array2::zeros((k + 1, norms.len()));
                exec.fold(bands.len(), tile, |_, part| {
                    super::add_part(&mut sums, (0, 0), &part)
                })?;
                let sums = sums.mapv(P::from_f64);
                let (found, found_norms) = sums.view().split_at(Axis(0), k);
                coordinates.assign(&found);
                ndarray::aview_mut1(norms).assign(&found_norms.row(0));
                Ok(())
            })
        })?;
        Ok((coordinates, norms))
    }

    /// One line per direction, and a last one of squared norms.
    fn project_tile<P: Real>(&self, tile: &Block, directions: ArrayView2<f64>) -> Panel<P> {
        if let Some(z) = self.lone_column(tile) {
            return super::column::project(z.row(0), directions);
        }
        let k = directions.nrows();
        let work = Projector::<P>::work(k, tile.columns.len());
        let projector = Projector::new(self.set, directions, &tile.columns);
        let height = super::panel_rows::<P>(tile.columns.len(), work);
        let mut along = Panel::zeros(height.min(tile.rows.len()), k);
        let mut lines = Panel::zeros(k + 1, tile.rows.len());
        self.for_each_panel(tile, work, None, |rows, z, ahead| {
            if rows.len() < along.rows() {
                along = Panel::zeros(rows.len(), k);
            }
            projector.project(z, rows.len(), &mut along, ahead);
            transpose(self.set, &along, &mut lines, rows.start);
            squared_norms(self.set, z, &mut lines.row_mut(k)[rows], ahead);
        });
        self.exec.advance(tile.cells() as u64);
        lines
    }
}
