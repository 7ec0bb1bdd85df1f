//! The weight that each row has before anything is removed, and samples drawn by it.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::estimators::sample;

#[derive(Clone, Copy)]
pub struct Prior<'a> {
    finite: &'a [bool],
    weights: Option<&'a [f64]>,
    /// The weight of all rows, and of the finite ones.
    pub total: f64,
    pub usable: f64,
    /// The number of finite rows that have weight.
    pub count: usize,
    /// Whether those all have the same weight.
    pub even: bool,
}

impl<'a> Prior<'a> {
    pub fn new(finite: &'a [bool], weights: Option<&'a [f64]>) -> Self {
        let count = count(finite);
        let mut prior = Self {
            finite,
            weights,
            total: finite.len() as f64,
            usable: count as f64,
            count,
            even: true,
        };
        if let Some(weights) = weights {
            prior.total = weights.iter().sum();
            prior.usable = (0..finite.len()).map(|i| prior.weight(i)).sum();
            prior.count = prior.rows().count();
            prior.even = prior.usable == prior.count as f64;
        }
        prior
    }

    /// Zero for a row that is not finite.
    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        f64::from(self.finite[row]) * self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn weights(&self, rows: Range<usize>) -> Vec<f64> {
        let mut weights: Vec<_> = self.finite[rows.clone()]
            .iter()
            .map(|&finite| f64::from(finite))
            .collect();
        if let Some(given) = self.weights {
            weights
                .iter_mut()
                .zip(&given[rows])
                .for_each(|(w, given)| *w *= given);
        }
        weights
    }

    pub fn is_finite(&self, row: usize) -> bool {
        self.finite[row]
    }

    /// The rows that have weight but are not finite.
    pub fn non_finite(&self) -> impl Iterator<Item = usize> {
        (0..self.finite.len())
            .filter(|&i| !self.finite[i] && self.weights.is_none_or(|w| w[i] > 0.0))
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        (0..self.finite.len()).filter(|&i| self.weight(i) > 0.0)
    }

    /// All the other rows.
    pub fn absent(&self) -> Vec<usize> {
        let rows = if self.count < self.finite.len() {
            self.finite.len()
        } else {
            0
        };
        (0..rows).filter(|&i| self.weight(i) == 0.0).collect()
    }

    /// Distinct rows in ascending order, and their weights: all rows, or `size` draws and how often
    /// each was drawn.
    pub fn sample(&self, size: usize, seed: u64) -> (Vec<usize>, Vec<f64>) {
        if size >= self.count {
            return self.rows().map(|i| (i, self.weight(i))).unzip();
        }
        let drawn = self.draw(size, seed);
        let runs = drawn.chunk_by(|a, b| a == b);
        runs.map(|run| (run[0], run.len() as f64)).unzip()
    }

    /// Rows in ascending order that stand for all, each for the same weight. Under uneven weights
    /// there are `size` of them and a heavy one recurs. Otherwise there are at most `size`.
    pub fn draw(&self, size: usize, seed: u64) -> Vec<usize> {
        if self.weights.is_none() {
            return sample::uniform(self.finite, size, seed);
        }
        if self.even {
            let present: Vec<_> = (0..self.finite.len())
                .map(|i| self.weight(i) > 0.0)
                .collect();
            return sample::uniform(&present, size, seed);
        }
        // One draw from each equal stretch of the weight, so a heavy row's count is nearly exact.
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut drawn, mut passed, mut next) = (Vec::new(), 0.0, rng.random::<f64>());
        for i in self.rows() {
            passed += self.weight(i) / self.usable * size as f64;
            while next < passed && drawn.len() < size {
                drawn.push(i);
                next = drawn.len() as f64 + rng.random::<f64>();
            }
        }
        drawn
    }
}

/// In bytes, which vectorises.
pub fn count(flags: &[bool]) -> usize {
    let of_part = |part: &[bool]| usize::from(part.iter().map(|&flag| u8::from(flag)).sum::<u8>());
    flags.chunks(128).map(of_part).sum()
}
