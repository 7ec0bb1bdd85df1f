//! Weighted sums of rows.

use ndarray::{Array2, ArrayView2, s};

use super::{Pass, add_part, bands, stripes};
use crate::error::Result;
use crate::rows::cells::Block;
use crate::rows::kernels::{Panel, Real, Update, multiply};
use crate::rows::output;

impl Pass<'_> {
    pub fn accumulate<P: Real>(&self, coefficients: ArrayView2<f64>) -> Result<Array2<f64>> {
        let mut sums = self.accumulate_together::<P>(coefficients)?;
        // An infinite row that one line wants spoils the lines that give it no weight.
        for (j, mut line) in sums.rows_mut().into_iter().enumerate() {
            if coefficients.nrows() > 1 && !line.fold(true, |finite, x| finite & x.is_finite()) {
                let alone = self.accumulate_together::<P>(coefficients.slice(s![j..=j, ..]))?;
                line.assign(&alone.row(0));
            }
        }
        Ok(sums)
    }

    fn accumulate_together<P: Real>(&self, coefficients: ArrayView2<f64>) -> Result<Array2<f64>> {
        let (n, d) = self.cells.dim();
        let (stripes, bands) = (stripes(n), bands(d));
        let tile = |i: usize| Block::new(&stripes[i / bands.len()], &bands[i % bands.len()]);
        let mut sums = output::zeros((coefficients.nrows(), d))?;
        self.sized::<P, _>(coefficients.nrows(), |exec| {
            exec.fold(
                stripes.len() * bands.len(),
                |i| self.accumulate_tile::<P>(&tile(i), coefficients),
                |i, part| add_part(&mut sums, (0, tile(i).columns.start), &part),
            )
        })?;
        Ok(sums)
    }

    fn accumulate_tile<P: Real>(&self, tile: &Block, coefficients: ArrayView2<f64>) -> Panel<P> {
        if let Some(z) = self.lone_column(tile) {
            return super::column::accumulate(
                z.row(0),
                coefficients.slice(s![.., tile.rows.clone()]),
            );
        }
        let m = coefficients.nrows();
        let mut factors = Panel::flat(m, tile.rows.len());
        let mut wanted = vec![false; tile.rows.len()];
        for j in 0..m {
            let given = coefficients.slice(s![j, tile.rows.clone()]);
            ndarray::azip!((to in factors.row_mut(j), &c in given) *to = P::from_f64(c));
            for (wanted, &factor) in wanted.iter_mut().zip(factors.row(j)) {
                *wanted |= factor != P::zero();
            }
        }
        let factors = factors.top(m);
        let mut sums = Panel::flat(m, tile.columns.len());
        self.for_each_panel(tile, m, Some(&wanted), |rows, z, ahead| {
            multiply(
                self.set,
                &mut sums,
                Update::Add,
                factors.slice(s![.., rows]),
                z,
                ahead,
            );
        });
        self.exec.advance(tile.cells() as u64);
        sums
    }
}
