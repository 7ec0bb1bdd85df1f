//! One column is quiet if it has no valley, since the shields keep every tail of a lone column.

use std::f64::consts::LN_2;

use super::super::constants::{
    CLEAR_VALLEY, FAR_BEYOND, QUARTILES, QUIET, TAIL, TAIL_PULL, VALLEY_WIDTH,
};

/// `sorted` is not empty.
pub fn mean(sorted: &[f64]) -> Option<f64> {
    let (n, last) = (sorted.len(), sorted.len() - 1);
    let (median, spread) = (
        sorted[last / 2],
        (sorted[last - n / 4] - sorted[n / 4]) / f64::from(QUARTILES),
    );
    let pull = sorted.iter().map(|x| x - median).sum::<f64>() / n as f64;
    let is_quiet = pull.abs() <= TAIL_PULL / 2.0 * spread
        && !has_valley(n, |rank| sorted[last - rank] - median + spread)
        && !has_valley(n, |rank| median - sorted[rank] + spread);
    (is_quiet && (spread + pull).is_finite()).then_some(median + pull)
}

/// `distance(0)` is that of the farthest cell on one side.
fn has_valley(n: usize, distance: impl Fn(usize) -> f64) -> bool {
    let mut size = 1;
    while 2 * size < n {
        let margin = (f64::from(VALLEY_WIDTH) * size as f64) as usize;
        let (outer, inner) = (distance(size - 1 - margin), distance(size + margin));
        let least = match (size as f32) < TAIL.clump.1 {
            true => f64::from(FAR_BEYOND / 2.0).ln(),
            false => (QUIET.spacing / size as f64).clamp(f64::from(CLEAR_VALLEY) / 2.0, LN_2),
        };
        // The first test spares most cells the exponential.
        if outer > (1.0 + least) * inner && outer > least.exp() * inner {
            return true;
        }
        size += 1 + margin;
    }
    false
}
