//! Each column's weighted sums of powers, and its range.

use ndarray::{Array2, s};

use super::{Pass, bands, stripes};
use crate::error::Result;
use crate::rows::cells::Block;
use crate::rows::kernels::{Lookahead, Real};
use crate::rows::output;

/// The work on a line, in `Lookahead`'s units.
const WORK: usize = 8;
const EMPTY: [f64; 6] = [0.0, 0.0, 0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY];

impl Pass<'_> {
    /// `6 x d`: `sum w z^k` for `k` from 1 to 4, and the least and the greatest `z` that has weight.
    /// `LANES` cells fill a cache line, and their six sums stay in registers.
    pub fn powers<P: Real + PartialOrd, const LANES: usize>(
        &self,
        weights: &[f64],
    ) -> Result<Array2<f64>> {
        let (n, d) = self.cells.dim();
        let (stripes, bands) = (stripes(n), bands(d));
        let tile = |i: usize| Block::new(&stripes[i / bands.len()], &bands[i % bands.len()]);
        let mut all = output::zeros((EMPTY.len(), d))?;
        all.rows_mut()
            .into_iter()
            .zip(EMPTY)
            .for_each(|(mut line, x)| line.fill(x));
        self.sized::<P, _>(WORK, |exec| {
            let task = |i: usize| self.powers_of_tile::<P, LANES>(&tile(i), weights);
            exec.fold(stripes.len() * bands.len(), task, |i, part| {
                for (j, column) in tile(i).columns.enumerate() {
                    for (k, total) in all.slice_mut(s![.., column]).into_iter().enumerate() {
                        *total = join(k, *total, part[j / LANES][k][j % LANES]);
                    }
                }
            })
        })?;
        Ok(all)
    }

    fn powers_of_tile<P: Real + PartialOrd, const LANES: usize>(
        &self,
        tile: &Block,
        weights: &[f64],
    ) -> Vec<[[f64; LANES]; 6]> {
        let weights: Vec<_> = weights[tile.rows.clone()]
            .iter()
            .map(|&w| P::from_f64(w))
            .collect();
        let wanted: Vec<_> = weights.iter().map(|&w| w != P::zero()).collect();
        let mut totals = vec![EMPTY.map(|x| [x; LANES]); tile.columns.len().div_ceil(LANES)];
        self.for_each_panel::<P>(tile, WORK, Some(&wanted), |rows, z, ahead| {
            self.set.vectorised(
                #[inline(always)]
                || {
                    for (first, totals) in (0..).step_by(LANES).zip(&mut totals) {
                        let lines = z.cells()[first..].chunks(z.stride());
                        let sums = add_up::<P, LANES>(lines.zip(&weights[rows.clone()]), ahead);
                        for (k, (totals, sums)) in totals.iter_mut().zip(sums).enumerate() {
                            (0..LANES).for_each(|j| totals[j] = join(k, totals[j], sums[j].into()));
                        }
                    }
                },
            )
        });
        self.exec.advance(tile.cells() as u64);
        totals
    }
}

#[inline(always)]
fn add_up<'a, P: Real + PartialOrd, const LANES: usize>(
    lines: impl Iterator<Item = (&'a [P], &'a P)>,
    ahead: &mut Lookahead,
) -> [[P; LANES]; 6] {
    let [
        mut first,
        mut second,
        mut third,
        mut fourth,
        mut low,
        mut high,
    ] = EMPTY.map(|x| [P::from_f64(x); LANES]);
    let mut fetching = *ahead;
    for (line, &w) in lines.filter(|&(_, &w)| w != P::zero()) {
        fetching.advance(WORK);
        let line: &[P; LANES] = line.first_chunk().expect("rows are padded to whole lines");
        for j in 0..LANES {
            let (z, weighted) = (line[j], line[j] * w);
            first[j] += weighted;
            second[j] += weighted * z;
            third[j] += weighted * (z * z);
            fourth[j] += weighted * z * (z * z);
            low[j] = if z < low[j] { z } else { low[j] };
            high[j] = if z > high[j] { z } else { high[j] };
        }
    }
    *ahead = fetching;
    [first, second, third, fourth, low, high]
}

#[inline(always)]
fn join(k: usize, a: f64, b: f64) -> f64 {
    match k {
        4 => a.min(b),
        5 => a.max(b),
        _ => a + b,
    }
}
