//! Limits on each column's cells, and what a pass finds outside them.

use std::ops::Range;

/// Per column, the lowest and the highest value that pass.
#[derive(Clone)]
pub struct Limits {
    pub low: Vec<f64>,
    pub high: Vec<f64>,
}

impl Limits {
    pub fn none(d: usize) -> Self {
        Self {
            low: vec![f64::NEG_INFINITY; d],
            high: vec![f64::INFINITY; d],
        }
    }

    /// Nothing passes.
    pub fn empty(d: usize) -> Self {
        let Self { low, high } = Self::none(d);
        Self {
            low: high,
            high: low,
        }
    }

    /// NaN is not outside.
    #[inline(always)]
    pub fn exclude(&self, column: usize, x: f64) -> bool {
        (x < self.low[column]) | (x > self.high[column])
    }

    /// Moves one of a column's limits to `limit`, if that is tighter.
    pub fn tighten(&mut self, column: usize, above: bool, limit: f64) {
        match above {
            true => self.high[column] = self.high[column].min(limit),
            false => self.low[column] = self.low[column].max(limit),
        }
    }
}

/// Cells outside `fence` are counted, and the others outside `watch` are listed. `watch` is nowhere
/// wider than `fence`.
#[derive(Clone, Copy)]
pub struct Sieve<'a> {
    pub fence: &'a Limits,
    pub watch: &'a Limits,
    /// Rows that are not read, in ascending order.
    pub skipped: &'a [usize],
}

/// A row with cells outside the fence: how many, and the first one's column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Breach {
    pub row: usize,
    pub cells: u32,
    pub column: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub row: usize,
    pub column: usize,
    pub value: f64,
}

/// Infinite cells are in neither list.
#[derive(Default)]
pub struct Strays {
    /// In ascending order.
    pub breaches: Vec<Breach>,
    pub watched: Vec<Cell>,
}

impl Strays {
    pub(super) fn absorb(&mut self, later: Self) {
        self.breaches.extend(later.breaches);
        self.watched.extend(later.watched);
    }
}

/// Collects the strays of some consecutive rows.
pub(super) struct Sifting<'a> {
    sieve: Sieve<'a>,
    rows: Range<usize>,
    is_skipped: Vec<bool>,
    /// Per row, the count and the first column. Empty until there is a breach.
    breaches: Vec<(u32, u32)>,
    watched: Vec<Cell>,
}

impl<'a> Sieve<'a> {
    pub(super) fn over(self, rows: Range<usize>) -> Sifting<'a> {
        let mut is_skipped = vec![false; rows.len()];
        let skipped = &self.skipped[self.skipped.partition_point(|&i| i < rows.start)..];
        for i in skipped.iter().take_while(|&&i| i < rows.end) {
            is_skipped[i - rows.start] = true;
        }
        Sifting {
            is_skipped,
            sieve: self,
            rows,
            breaches: Vec::new(),
            watched: Vec::new(),
        }
    }
}

impl Sifting<'_> {
    #[inline(always)]
    pub fn skips(&self, row: usize) -> bool {
        self.is_skipped[row - self.rows.start]
    }

    #[inline(always)]
    pub fn note(&mut self, row: usize, column: usize, value: f64) {
        if !(self.sieve.watch.exclude(column, value) && value.is_finite()) || self.skips(row) {
            return;
        }
        if !self.sieve.fence.exclude(column, value) {
            return self.watched.push(Cell { row, column, value });
        }
        if self.breaches.is_empty() {
            self.breaches = vec![(0, u32::MAX); self.rows.len()];
        }
        let (count, first) = &mut self.breaches[row - self.rows.start];
        (*count, *first) = (*count + 1, (*first).min(column as u32));
    }

    pub fn finish(self) -> Strays {
        let rows = self.rows.zip(self.breaches);
        let breach = |(row, (cells, column))| (cells > 0).then_some(Breach { row, cells, column });
        Strays {
            breaches: rows.filter_map(breach).collect(),
            watched: self.watched,
        }
    }
}
