//! Seeded samples. Seed them with `seed ^ survey.checksum`: whoever changes a row then changes
//! the sample, so knowing the seed does not help to place rows in it.

use ndarray::Array2;
use rand::seq::index;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

const BLOCK: usize = 64;

/// `count` of the eligible rows, or all of them if there are no more, in ascending order.
pub fn uniform(eligible: &[bool], count: usize, seed: u64) -> Vec<usize> {
    let total = super::prior::count(eligible);
    let rows = || (0..eligible.len()).filter(|&i| eligible[i]);
    if total <= count {
        return rows().collect();
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut ranks = index::sample(&mut rng, total, count).into_vec();
    ranks.sort_unstable();
    if total == eligible.len() {
        return ranks;
    }
    // Most blocks of a long table hold no chosen row, and need only be counted.
    let (mut wanted, mut passed) = (ranks.into_iter().peekable(), 0);
    let mut chosen = Vec::with_capacity(count);
    for (first, block) in (0..).step_by(BLOCK).zip(eligible.chunks(BLOCK)) {
        let end = passed + super::prior::count(block);
        if wanted.peek().is_some_and(|&rank| rank < end) {
            let rows = (first..)
                .zip(block)
                .filter(|&(_, &is_eligible)| is_eligible);
            let ranked = (passed..).zip(rows);
            chosen.extend(
                ranked.filter_map(|(rank, (row, _))| wanted.next_if_eq(&rank).map(|_| row)),
            );
        }
        passed = end;
    }
    chosen
}

/// About `count` rows, each drawn with a chance in proportion to its importance, and the chances.
pub fn by_importance(importance: &[f64], count: usize, seed: u64) -> (Vec<usize>, Vec<f64>) {
    let rate = count as f64 / importance.iter().sum::<f64>();
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    importance
        .iter()
        .enumerate()
        .filter(|&(_, x)| rng.random::<f64>() < x * rate)
        .map(|(row, x)| (row, (x * rate).min(1.0)))
        .unzip()
}

/// Independent standard normal cells.
pub fn gaussian(n: usize, d: usize, seed: u64) -> Array2<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    Array2::from_shape_simple_fn((n, d), || rng.sample(StandardNormal))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uniform_draws_eligible_rows_in_order() {
        let eligible: Vec<_> = (0..300).map(|i| i % 3 == 0).collect();
        let rows = uniform(&eligible, 40, 7);
        assert_eq!(rows.len(), 40);
        assert!(rows.is_sorted_by(|a, b| a < b) && rows.iter().all(|&i| eligible[i]));
        assert_ne!(rows, uniform(&eligible, 40, 8));
        assert_eq!(uniform(&eligible, 100, 7).len(), 100);
    }

    #[test]
    fn importance_sampling_is_unbiased_and_keeps_a_dominant_row() {
        let mut importance = vec![1.0; 20_000];
        (importance[5], importance[6]) = (5_000.0, 0.0);
        let (rows, chances) = by_importance(&importance, 2_000, 1);
        assert!(rows.contains(&5) && !rows.contains(&6));
        let estimate: f64 = chances.iter().map(|p| 1.0 / p).sum();
        assert!((estimate / 20_000.0 - 1.0).abs() < 0.1);
    }
}
