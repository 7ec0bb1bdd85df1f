//! Rows in memory, or mapped into it.

use std::ops::Range;

use ndarray::{Array2, ArrayView2, Axis};

use super::passes::{self, Pass};
use super::{Element, Frame, InstructionSet, Moments, Precision, Projection, Rows};
use super::{Sieve, Strays, Survey};
use crate::error::Result;
use crate::exec::Exec;

/// A slab has about this many cells, and its rows are within these limits.
const SLAB_CELLS: usize = 1 << 17;
const SLAB_ROWS: (usize, usize) = (256, 4096);

/// A borrowed array with any strides. No pass copies more than a panel of it at a time.
#[derive(Clone, Copy)]
pub struct Dense<'a, T> {
    view: ArrayView2<'a, T>,
    first_row: usize,
    precision: Precision,
    set: InstructionSet,
}

impl<'a, T: Element> Dense<'a, T> {
    pub fn new(view: ArrayView2<'a, T>) -> Self {
        Self {
            view,
            first_row: 0,
            precision: Precision::Full,
            set: InstructionSet::chosen(),
        }
    }

    /// For a chunk of a larger table: the position of its first row, which the checksum needs.
    pub fn with_first_row(self, first_row: usize) -> Self {
        Self { first_row, ..self }
    }

    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    pub fn with_instruction_set(self, set: InstructionSet) -> Self {
        Self { set, ..self }
    }

    fn pass<'b>(&'b self, exec: &'b Exec, frame: &'b Frame) -> Pass<'b> {
        let d = self.view.ncols();
        assert_eq!((frame.centre.len(), frame.gain.len()), (d, d));
        Pass {
            exec,
            set: self.set,
            cells: &self.view,
            frame,
        }
    }

    fn single_products(&self) -> bool {
        T::SINGLE || self.precision == Precision::Single
    }
}

impl<T: Element> Rows for Dense<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.view.dim()
    }

    fn in_single_precision(&self) -> Option<Box<dyn Rows + '_>> {
        (!self.single_products()).then(|| Box::new(self.with_precision(Precision::Single)) as _)
    }

    fn survey(&self, exec: &Exec) -> Result<Survey> {
        passes::survey(exec, self.set, &self.view, self.first_row)
    }

    fn strays(&self, exec: &Exec, sieve: Sieve) -> Result<Strays> {
        passes::strays(exec, self.set, &self.view, sieve)
    }

    fn gather(&self, exec: &Exec, rows: &[usize], columns: Range<usize>) -> Result<Array2<f64>> {
        passes::gather(exec, &self.view, rows, columns)
    }

    fn gather_folded(
        &self,
        exec: &Exec,
        frame: &Frame,
        rows: &[usize],
        width: usize,
    ) -> Result<Array2<f32>> {
        self.pass(exec, frame).gather(rows, width)
    }

    fn slabs(&self) -> Vec<(usize, Box<dyn Rows + '_>)> {
        let height = (SLAB_CELLS / self.view.ncols().max(1)).clamp(SLAB_ROWS.0, SLAB_ROWS.1);
        let slab = |first: usize| {
            let mut slab = self.with_first_row(self.first_row + first);
            let rows = first..self.view.nrows().min(first + height);
            slab.view.slice_axis_inplace(Axis(0), rows.into());
            (first, Box::new(slab) as _)
        };
        (0..self.view.nrows()).step_by(height).map(slab).collect()
    }

    fn project(
        &self,
        exec: &Exec,
        frame: &Frame,
        directions: ArrayView2<f64>,
    ) -> Result<Projection> {
        assert_eq!(directions.ncols(), self.view.ncols());
        let (coordinates, squared_norms) = self.pass(exec, frame).project(directions)?;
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
        assert_eq!(coefficients.ncols(), self.view.nrows());
        match T::SINGLE {
            true => self.pass(exec, frame).accumulate::<f32>(coefficients),
            false => self.pass(exec, frame).accumulate::<f64>(coefficients),
        }
    }

    fn powers(&self, exec: &Exec, frame: &Frame, weights: &[f64]) -> Result<Array2<f64>> {
        assert_eq!(weights.len(), self.view.nrows());
        match T::SINGLE {
            true => self.pass(exec, frame).powers::<f32, 16>(weights),
            false => self.pass(exec, frame).powers::<f64, 8>(weights),
        }
    }

    fn scatter_times(
        &self,
        exec: &Exec,
        frame: &Frame,
        weights: &[f64],
        directions: ArrayView2<f64>,
    ) -> Result<Moments> {
        assert_eq!((weights.len(), directions.ncols()), self.view.dim());
        match self.single_products() {
            true => self
                .pass(exec, frame)
                .scatter_times::<f32>(weights, directions),
            false => self
                .pass(exec, frame)
                .scatter_times::<f64>(weights, directions),
        }
    }

    fn scatter(&self, exec: &Exec, frame: &Frame, weights: &[f64]) -> Result<Moments> {
        assert_eq!(weights.len(), self.view.nrows());
        match self.single_products() {
            true => self.pass(exec, frame).scatter::<f32>(weights),
            false => self.pass(exec, frame).scatter::<f64>(weights),
        }
    }

    fn gram(&self, exec: &Exec, frame: &Frame) -> Result<Array2<f64>> {
        match self.single_products() {
            true => self.pass(exec, frame).gram::<f32>(),
            false => self.pass(exec, frame).gram::<f64>(),
        }
    }
}
