//! Compressed sparse rows, centred implicitly.
//!
//! In a frame a row is `base + delta`, where `base` is the same for all rows and `delta` is as
//! sparse as the row. A column that most rows store may lie far from zero, and then the two parts
//! would cancel. Such a *full* column is centred cell by cell and has no part in `base`.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut2, Axis, s};

use super::passes::{Marked, row_hash};
use super::{Element, Frame, Moments, Projection, Rows, Sieve, Strays, Survey, output};
use crate::error::{Error, Result};
use crate::exec::Exec;

/// Stored cells in one task.
const TASK_CELLS: usize = 1 << 16;
/// Sums that share one visit to a cell: a cache line of them.
const LANES: usize = 8;

pub struct Sparse<'a, T: Element> {
    starts: Cow<'a, [i64]>,
    columns: Cow<'a, [i32]>,
    values: Cow<'a, [T]>,
    width: usize,
    /// In ascending order.
    full_columns: Vec<usize>,
}

/// A frame, split so that `delta = (x - shift) * gain`.
struct Split {
    columns: Vec<Column>,
    base: Array1<f64>,
}

#[derive(Clone, Copy)]
struct Column {
    shift: f64,
    gain: f64,
}

impl<'a, T: Element> Sparse<'a, T> {
    /// Row `i` is stored at `starts[i]..starts[i + 1]`, in strictly ascending columns.
    pub fn new(
        starts: Cow<'a, [i64]>,
        columns: Cow<'a, [i32]>,
        values: Cow<'a, [T]>,
        width: usize,
    ) -> Result<Self> {
        let damaged = || Error::Invalid("X is a damaged sparse matrix: check its indices".into());
        let mut counts = vec![0usize; width];
        for ends in starts.windows(2) {
            let span = ends[0] as usize..ends[1] as usize;
            let row = values.get(span.clone()).and(columns.get(span));
            let row = row.filter(|row| row.is_sorted_by(|a, b| a < b));
            for &j in row.ok_or_else(damaged)? {
                *counts.get_mut(j as usize).ok_or_else(damaged)? += 1;
            }
        }
        let n = starts.len().checked_sub(1).ok_or_else(damaged)?;
        Ok(Self {
            full_columns: (0..width).filter(|&j| 2 * counts[j] >= n).collect(),
            starts,
            columns,
            values,
            width,
        })
    }

    /// A copy of the given rows.
    pub fn select(&self, rows: &[usize]) -> Result<Sparse<'static, T>> {
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for &i in rows {
            columns.extend_from_slice(&self.columns[self.span(i)]);
            values.extend_from_slice(&self.values[self.span(i)]);
            starts.push(columns.len() as i64);
        }
        Sparse::new(starts.into(), columns.into(), values.into(), self.width)
    }

    fn span(&self, i: usize) -> Range<usize> {
        self.starts[i] as usize..self.starts[i + 1] as usize
    }

    /// The stored cells of row `i`, as `(column, value)` in ascending columns.
    pub fn stored(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        let (columns, values) = (&self.columns[self.span(i)], &self.values[self.span(i)]);
        let cells = columns.iter().zip(values);
        cells.map(|(&j, x)| (j as usize, x.to_f64()))
    }

    fn split(&self, frame: &Frame) -> Split {
        let shiftless = |&gain| Column { shift: 0.0, gain };
        let mut columns: Vec<_> = frame.gain.iter().map(shiftless).collect();
        let mut base = -&frame.centre * &frame.gain;
        for &j in &self.full_columns {
            (columns[j].shift, base[j]) = (frame.centre[j], 0.0);
        }
        Split { columns, base }
    }

    /// `visit(column, delta)` for the stored cells of row `i`, and its zeros in full columns.
    #[inline(always)]
    fn deltas(&self, split: &Split, i: usize, mut visit: impl FnMut(usize, f64)) {
        let mut cell = |j: usize, x: f64| {
            let Column { shift, gain } = split.columns[j];
            visit(j, (x - shift) * gain);
        };
        let mut full = self.full_columns.iter().copied().peekable();
        for (j, x) in self.stored(i) {
            while let Some(passed) = full.next_if(|&next| next <= j) {
                if passed < j {
                    cell(passed, 0.0);
                }
            }
            cell(j, x);
        }
        full.for_each(|j| cell(j, 0.0));
    }

    /// The number of rows in one task.
    fn height(&self) -> usize {
        let n = self.shape().0;
        (TASK_CELLS * n / (self.values.len() + n).max(1)).max(1)
    }

    /// `sums += coefficients . delta`, for at most `N` lines of both.
    fn add_deltas<const N: usize>(
        &self,
        exec: &Exec,
        split: &Split,
        coefficients: ArrayView2<f64>,
        mut sums: ArrayViewMut2<f64>,
    ) {
        let (mut lines, height) = (vec![[0.0; N]; self.width], self.height());
        for (i, column) in coefficients.columns().into_iter().enumerate() {
            if i % height == 0 && exec.check().is_err() {
                return;
            }
            let factors: [f64; N] = std::array::from_fn(|k| *column.get(k).unwrap_or(&0.0));
            if factors != [0.0; N] {
                self.deltas(split, i, |j, delta| {
                    for (sum, factor) in lines[j].iter_mut().zip(factors) {
                        *sum += if factor == 0.0 { 0.0 } else { factor * delta };
                    }
                });
            }
        }
        for (k, mut sums) in sums.rows_mut().into_iter().enumerate() {
            let pairs = sums.iter_mut().zip(&lines);
            pairs.for_each(|(sum, line)| *sum += line[k]);
        }
    }

    fn count_pass(&self, exec: &Exec) {
        exec.advance((self.shape().0 * self.width) as u64);
    }

    /// Hashes as dense rows do, so that both draw the same samples and give the same answer.
    fn survey_as<W: Marked>(&self, exec: &Exec) -> Result<Survey> {
        let marks = |x: f64, j: usize| W::from_f64(x).marks(j);
        let of_zeros = (0..self.width).fold(0u32, |sum, j| sum.wrapping_add(marks(0.0, j).0));
        let (mut finite, mut checksum) = (vec![true; self.shape().0], 0u64);
        for (i, finite) in finite.iter_mut().enumerate() {
            let (mut hash, mut flaws) = (of_zeros, 0);
            for (j, x) in self.stored(i) {
                let (stored, flaw) = marks(x, j);
                hash = hash.wrapping_add(stored).wrapping_sub(marks(0.0, j).0);
                flaws |= flaw;
            }
            *finite = flaws >> 31 == 0;
            checksum = checksum.wrapping_add(if *finite { row_hash(i, hash) } else { 0 });
        }
        self.count_pass(exec);
        exec.check().map(|()| Survey {
            finite,
            checksum,
            ranges: None,
        })
    }
}

impl<T: Element> Rows for Sparse<'_, T> {
    fn shape(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.width)
    }

    fn survey(&self, exec: &Exec) -> Result<Survey> {
        match T::SINGLE {
            true => self.survey_as::<f32>(exec),
            false => self.survey_as::<f64>(exec),
        }
    }

    fn strays(&self, exec: &Exec, sieve: Sieve) -> Result<Strays> {
        let (n, mut found) = (self.shape().0, sieve.over(0..self.shape().0));
        let without_zero = (0..self.width).filter(|&j| sieve.watch.exclude(j, 0.0));
        let without_zero: Vec<_> = without_zero.collect();
        for i in 0..n {
            self.stored(i).for_each(|(j, x)| found.note(i, j, x));
            let stored = &self.columns[self.span(i)];
            let is_absent = |&&j: &&usize| stored.binary_search(&(j as i32)).is_err();
            without_zero
                .iter()
                .filter(is_absent)
                .for_each(|&j| found.note(i, j, 0.0));
        }
        self.count_pass(exec);
        exec.check().map(|()| found.finish())
    }

    fn sparse_columns(&self) -> Option<Sparse<'static, f64>> {
        let n = i32::try_from(self.shape().0).ok()? as usize;
        let mut starts = vec![0; self.width + 1];
        (0..n)
            .flat_map(|i| self.stored(i))
            .for_each(|(j, _)| starts[j + 1] += 1);
        (0..self.width).for_each(|j| starts[j + 1] += starts[j]);
        let (count, mut next) = (starts[self.width] as usize, starts.clone());
        let (mut rows, mut values) = (vec![0; count], vec![0.0; count]);
        for i in 0..n {
            for (j, x) in self.stored(i) {
                (rows[next[j] as usize], values[next[j] as usize]) = (i as i32, x);
                next[j] += 1;
            }
        }
        Sparse::new(starts.into(), rows.into(), values.into(), n).ok()
    }

    fn gather(&self, exec: &Exec, rows: &[usize], columns: Range<usize>) -> Result<Array2<f64>> {
        exec.check()?;
        let mut cells = output::zeros((rows.len(), columns.len()))?;
        for (&i, mut line) in rows.iter().zip(cells.rows_mut()) {
            let before =
                self.columns[self.span(i)].partition_point(|&j| (j as usize) < columns.start);
            let inside = self.stored(i).skip(before);
            for (j, x) in inside.take_while(|&(j, _)| j < columns.end) {
                line[j - columns.start] = x;
            }
        }
        Ok(cells)
    }

    fn gather_folded(
        &self,
        exec: &Exec,
        frame: &Frame,
        rows: &[usize],
        width: usize,
    ) -> Result<Array2<f32>> {
        let (split, width) = (self.split(frame), width.min(self.width));
        let (mut base, mut cells) = (vec![0.0; width], output::zeros((rows.len(), width))?);
        split
            .base
            .iter()
            .enumerate()
            .for_each(|(j, x)| base[j % width] += x);
        for (&i, mut line) in rows.iter().zip(cells.rows_mut()) {
            exec.check()?;
            let mut sums = base.clone();
            self.deltas(&split, i, |j, delta| sums[j % width] += delta);
            line.iter_mut()
                .zip(sums)
                .for_each(|(z, sum)| *z = sum as f32);
        }
        Ok(cells)
    }

    fn project(
        &self,
        exec: &Exec,
        frame: &Frame,
        directions: ArrayView2<f64>,
    ) -> Result<Projection> {
        let (n, k, split) = (self.shape().0, directions.nrows(), self.split(frame));
        let (offsets, base_norm) = (directions.dot(&split.base), split.base.dot(&split.base));
        let mut by_column = output::zeros::<f32>((self.width, k))?;
        by_column.zip_mut_with(&directions.t(), |to, &x| *to = x as f32);
        let by_column = by_column.as_slice().expect("it is in row-major order");
        let base = split.base.as_slice().expect("it is contiguous");

        let (mut coordinates, mut squared_norms) = (output::zeros((k, n))?, vec![0.0; n]);
        let height = self.height();
        let parts = coordinates.axis_chunks_iter_mut(Axis(1), height);
        let parts = parts.zip(squared_norms.chunks_mut(height));
        exec.for_each(parts, |task, (mut coordinates, norms)| {
            let mut along = vec![0.0; k];
            for (place, norm) in norms.iter_mut().enumerate() {
                let mut squared = base_norm;
                along.fill(0.0);
                self.deltas(&split, task * height + place, |j, delta| {
                    squared += delta * (delta + 2.0 * base[j]);
                    for (sum, &v) in along.iter_mut().zip(&by_column[j * k..][..k]) {
                        *sum += delta * f64::from(v);
                    }
                });
                *norm = squared.abs() as f32;
                for (line, (sum, offset)) in along.iter().zip(&offsets).enumerate() {
                    coordinates[[line, place]] = (sum + offset) as f32;
                }
            }
        })?;
        self.count_pass(exec);
        Ok(Projection {
            coordinates,
            squared_norms,
        })
    }

    fn accumulate(
        &self,
        exec: &Exec,
        frame: &Frame,
        coefficients: ArrayView2<f64>,
    ) -> Result<Array2<f64>> {
        let split = self.split(frame);
        let mut sums = output::zeros((coefficients.nrows(), self.width))?;
        let parts = sums.axis_chunks_iter_mut(Axis(0), LANES);
        let parts = parts.zip(coefficients.axis_chunks_iter(Axis(0), LANES));
        exec.for_each(parts, |_, (mut sums, coefficients)| {
            for (mut line, coefficients) in sums.rows_mut().into_iter().zip(coefficients.rows()) {
                line.scaled_add(coefficients.sum(), &split.base);
            }
            match coefficients.nrows() {
                1 => self.add_deltas::<1>(exec, &split, coefficients, sums),
                _ => self.add_deltas::<LANES>(exec, &split, coefficients, sums),
            }
        })?;
        self.count_pass(exec);
        Ok(sums)
    }

    fn scatter_times(
        &self,
        exec: &Exec,
        frame: &Frame,
        weights: &[f64],
        directions: ArrayView2<f64>,
    ) -> Result<Moments> {
        let (k, seen) = (directions.nrows(), self.project(exec, frame, directions)?);
        let weighted = |w: f64, x: f32| if w > 0.0 { w * f64::from(x) } else { 0.0 };
        let mut coefficients = output::zeros((k + 1, weights.len()))?;
        coefficients.assign(&ArrayView1::from(weights));
        let mut products = coefficients.slice_mut(s![..k, ..]);
        products.zip_mut_with(&seen.coordinates, |w, &x| *w = weighted(*w, x));
        let sums = self.accumulate(exec, frame, coefficients.view())?;
        let norms = weights.iter().zip(seen.squared_norms);
        Ok(Moments {
            first: sums.row(k).to_owned(),
            trace: norms.map(|(&w, x)| weighted(w, x)).sum(),
            second: sums.slice_move(s![..k, ..]),
        })
    }

    fn scatter(&self, exec: &Exec, frame: &Frame, weights: &[f64]) -> Result<Moments> {
        let (d, split, mass) = (self.width, self.split(frame), weights.iter().sum::<f64>());
        let (mut first, mut second) = (Array1::<f64>::zeros(d), output::zeros::<f64>((d, d))?);
        let mut row = Vec::new();
        for (i, &weight) in weights.iter().enumerate().filter(|&(_, &w)| w != 0.0) {
            exec.check()?;
            row.clear();
            self.deltas(&split, i, |j, delta| {
                row.push((j, delta));
                first[j] += weight * delta;
                let mut line = second.row_mut(j);
                row.iter().for_each(|&(k, x)| line[k] += weight * delta * x);
            });
        }
        let base = &split.base;
        for (j, k) in (0..d).flat_map(|j| (0..=j).map(move |k| (j, k))) {
            second[[j, k]] += base[j] * (first[k] + mass * base[k]) + base[k] * first[j];
            second[[k, j]] = second[[j, k]];
        }
        first.scaled_add(mass, base);
        self.count_pass(exec);
        Ok(Moments {
            first,
            trace: second.diag().sum(),
            second,
        })
    }

    fn gram(&self, exec: &Exec, frame: &Frame) -> Result<Array2<f64>> {
        let (n, split) = (self.shape().0, self.split(frame));
        let mut gram = output::zeros((n, n))?;
        exec.for_each(gram.rows_mut(), |i, mut line| {
            let mut z = split.base.clone();
            self.deltas(&split, i, |j, delta| z[j] += delta);
            line.fill(z.dot(&split.base));
            for other in 0..=i {
                self.deltas(&split, other, |j, delta| line[other] += delta * z[j]);
            }
        })?;
        for (i, other) in (0..n).flat_map(|i| (0..i).map(move |other| (i, other))) {
            gram[[other, i]] = gram[[i, other]];
        }
        self.count_pass(exec);
        Ok(gram)
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array, Dimension};

    use super::*;
    use crate::estimators::testing::gaussian;
    use crate::rows::Dense;

    fn compressed(x: &Array2<f64>) -> Sparse<'static, f64> {
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in x.rows() {
            for (j, &x) in row.iter().enumerate().filter(|&(_, &x)| x != 0.0) {
                columns.push(j as i32);
                values.push(x);
            }
            starts.push(values.len() as i64);
        }
        Sparse::new(starts.into(), columns.into(), values.into(), x.ncols()).unwrap()
    }

    #[track_caller]
    fn assert_close<W: Element, D: Dimension>(found: Array<W, D>, expected: Array<W, D>) {
        assert_eq!(found.shape(), expected.shape());
        for (a, b) in found.iter().zip(&expected) {
            let (a, b) = (a.to_f64(), b.to_f64());
            let both_spoilt = !a.is_finite() && !b.is_finite();
            assert!(
                both_spoilt || (a - b).abs() < 1e-4 * (1.0 + b.abs()),
                "{a} is not {b}"
            );
        }
    }

    #[test]
    fn every_pass_agrees_with_dense_rows() -> Result<()> {
        let (n, d) = (60, 23);
        let mut x = gaussian(n, d, 0).mapv(|x| if x > 0.8 { x } else { 0.0 });
        let mut frame = Frame {
            centre: gaussian(1, d, 1).remove_axis(Axis(0)),
            gain: gaussian(1, d, 2).remove_axis(Axis(0)).mapv(f64::exp),
        };
        // A full column far from zero, a full one with gaps, and a row that is not finite.
        x.column_mut(4).mapv_inplace(|x| x + 1e12);
        frame.centre[4] = 1e12;
        x.slice_mut(s![20.., d - 1]).fill(3.0);
        x[[7, 2]] = f64::NAN;
        let mut weights: Vec<_> = (0..n).map(|i| (i % 3) as f64).collect();
        weights[7] = 0.0;
        let (directions, chosen) = (gaussian(10, d, 3), [0, 8, 59]);
        let coefficients = gaussian(9, n, 4) * ArrayView1::from(&weights);

        let (exec, sparse, dense) = (Exec::new(2), compressed(&x), Dense::new(x.view()));
        macro_rules! both {
            ($pass:ident $(, $argument:expr)*) => {
                (sparse.$pass(&exec $(, $argument)*)?, dense.$pass(&exec $(, $argument)*)?)
            };
        }
        let (a, b) = both!(survey);
        assert_eq!((a.finite, a.checksum), (b.finite, b.checksum));
        let (a, b) = both!(gather, &chosen, 3..9);
        assert_eq!(a, b);
        let (a, b) = both!(gather_framed, &frame, &chosen);
        assert_close(a, b);
        let (a, b) = both!(project, &frame, directions.view());
        assert_close(a.coordinates, b.coordinates);
        assert_close(a.squared_norms.into(), Array1::from(b.squared_norms));
        let (a, b) = both!(accumulate, &frame, coefficients.view());
        assert_close(a, b);
        let (a, b) = both!(gram, &frame);
        assert_close(a, b);
        let times = both!(scatter_times, &frame, &weights, directions.view());
        for (a, b) in [times, both!(scatter, &frame, &weights)] {
            assert!((a.trace / b.trace - 1.0).abs() < 1e-6);
            assert_close(a.first, b.first);
            assert_close(a.second, b.second);
        }
        Ok(())
    }
}
