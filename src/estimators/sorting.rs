//! Sorts one column, or many at once with one in each SIMD lane.

use std::cell::RefCell;
use std::sync::Arc;

pub const LANES: usize = 16;
/// A network makes `m log^2 m` comparisons, so beyond this many lines a plain sort wins.
const LONGEST_NETWORK: usize = 4096;

/// Networks for fewer lines than this are built once on each thread.
const KEPT_NETWORKS: usize = 129;

type Network = Arc<[(u16, u16)]>;
pub type Line = [f64; LANES];

/// The `LANES` cells from `start` on. Those past the end are zero.
#[inline(always)]
pub fn line_at(cells: &[f64], start: usize) -> Line {
    match cells[start..].first_chunk() {
        Some(full) => *full,
        None => std::array::from_fn(|lane| *cells.get(start + lane).unwrap_or(&0.0)),
    }
}

/// An integer that sorts as the value does, and faster.
#[inline(always)]
pub fn rank_of(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ (bits >> 63 & i64::MAX)
}

/// One column.
pub fn sort(cells: &mut [f64]) {
    // `rank_of` is its own inverse.
    let flip = |x: &mut f64| *x = f64::from_bits(rank_of(*x) as u64);
    cells.iter_mut().for_each(flip);
    bytemuck::cast_slice_mut::<_, i64>(cells).sort_unstable();
    cells.iter_mut().for_each(flip);
}

/// Room for lines that start on a cache line. One that straddled two would double the cost of
/// every comparison.
pub struct Tile(Vec<f64>);

impl Tile {
    pub fn new(height: usize) -> Self {
        Self(vec![0.0; (height + 1) * LANES])
    }

    pub fn lines(&mut self) -> &mut [Line] {
        let height = self.0.len() / LANES - 1;
        let skipped = self.0.as_ptr().align_offset(size_of::<Line>()).min(LANES);
        &mut self.0[skipped..].as_chunks_mut().0[..height]
    }
}

/// Sorts the columns of tiles of a fixed height, which hold no NaN.
pub struct ColumnSorter {
    network: Option<Network>,
}

impl ColumnSorter {
    pub fn new(height: usize) -> Self {
        thread_local!(static KNOWN: RefCell<Vec<Option<Network>>> = RefCell::new(vec![None; KEPT_NETWORKS]));
        let build = || Network::from(merge_exchange(height));
        let network = KNOWN.with_borrow_mut(|known| match known.get_mut(height) {
            Some(network) => Some(network.get_or_insert_with(build).clone()),
            None => (height <= LONGEST_NETWORK).then(build),
        });
        Self { network }
    }

    #[inline(always)]
    pub fn sort<S: pulp::Simd>(&self, simd: S, tile: &mut [Line]) {
        if self.network.is_none() {
            return sort_one_by_one(tile);
        }
        self.sort_by(
            tile,
            #[inline(always)]
            |low, high| {
                let (low, high) = (S::as_mut_simd_f64s(low).0, S::as_mut_simd_f64s(high).0);
                for (a, b) in low.iter_mut().zip(high) {
                    (*a, *b) = (simd.min_f64s(*a, *b), simd.max_f64s(*a, *b));
                }
            },
        );
    }

    /// `order` leaves the lesser of each lane in its first line. The tile must be short.
    #[inline(always)]
    pub fn sort_by<L>(&self, tile: &mut [L], order: impl Fn(&mut L, &mut L)) {
        for &(i, j) in self.network.as_deref().expect("a short tile") {
            let (upper, lower) = tile.split_at_mut(usize::from(j));
            order(&mut upper[usize::from(i)], &mut lower[0]);
        }
    }
}

fn sort_one_by_one(tile: &mut [Line]) {
    for lane in 0..LANES {
        let mut column: Vec<_> = tile.iter().map(|line| line[lane]).collect();
        sort(&mut column);
        tile.iter_mut()
            .zip(column)
            .for_each(|(line, x)| line[lane] = x);
    }
}

/// The comparisons of Batcher's merge-exchange network, which sorts any number of lines.
fn merge_exchange(height: usize) -> Vec<(u16, u16)> {
    let halvings = |from: usize| std::iter::successors(Some(from), |x| Some(x / 2));
    let top = height.next_power_of_two() / 2;
    let mut network = Vec::new();
    for bit in halvings(top).take_while(|&bit| bit > 0) {
        let merges = halvings(top)
            .take_while(|&q| q > bit)
            .map(|q| (q - bit, bit));
        for (gap, pattern) in std::iter::once((bit, 0)).chain(merges) {
            let firsts = (0..height - gap).filter(|i| i & bit == pattern);
            network.extend(firsts.map(|i| (i as u16, (i + gap) as u16)));
        }
    }
    network
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::estimators::testing::gaussian;

    #[test]
    fn the_network_sorts_every_height() {
        for height in (1..70).chain([255, 1000]) {
            let cells = gaussian(height, LANES, height as u64);
            let mut tile: Vec<Line> = cells.as_slice().unwrap().as_chunks().0.to_vec();
            let mut expected = tile.clone();
            sort_one_by_one(&mut expected);
            ColumnSorter::new(height).sort(pulp::Scalar::new(), &mut tile);
            assert_eq!(tile, expected);
        }
    }
}
