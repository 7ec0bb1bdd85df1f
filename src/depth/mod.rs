//! Halfspace depth.
//!
//! Every coordinate carries a slack that bounds its rounding error, so a row is a small box. The
//! depth of a point is the number of rows less the most boxes that lie *clear* inside one open
//! halfspace through it. Ties then need no special case: rows that are collinear up to rounding
//! leave no room for a boundary between them.

mod circle;
mod exact;
mod refine;

pub use exact::{exact_depths, shallowest_direction};
pub use refine::refine_directions;

use crate::error::{Error, Result};
use crate::memory::Reserve;

/// Points as two row-major tables of one shape: the coordinates, and the slack of each.
#[derive(Clone, Copy)]
pub struct Cloud<'a> {
    values: &'a [f64],
    slack: &'a [f64],
    dims: usize,
}

impl<'a> Cloud<'a> {
    pub fn new(values: &'a [f64], slack: &'a [f64], dims: usize) -> Result<Self> {
        if dims == 0 || values.len() != slack.len() || !values.len().is_multiple_of(dims) {
            return Err(Error::Invalid(
                "values and slack must be tables of one shape".into(),
            ));
        }
        Ok(Self {
            values,
            slack,
            dims,
        })
    }

    fn len(&self) -> usize {
        self.values.len() / self.dims
    }

    fn values(&self, row: usize) -> &'a [f64] {
        &self.values[row * self.dims..][..self.dims]
    }

    fn slack(&self, row: usize) -> &'a [f64] {
        &self.slack[row * self.dims..][..self.dims]
    }

    /// Room for `threads` searches, each with a circle and `cells` numbers for every row.
    fn reserve(&self, threads: usize, cells: usize) -> Result<Reserve> {
        let per_row = circle::BYTES_PER_VECTOR + cells * size_of::<Fuzzy>();
        Reserve::new(self.len().saturating_mul(threads * per_row))
    }

    fn require_dims(&self, dims: usize) -> Result<()> {
        if self.dims != dims {
            return Err(Error::Invalid(format!(
                "expected {dims} columns, not {}",
                self.dims
            )));
        }
        Ok(())
    }
}

/// A number that is known to within `slack`.
#[derive(Clone, Copy, Default)]
struct Fuzzy {
    value: f64,
    slack: f64,
}

impl Fuzzy {
    fn may_be_zero(&self) -> bool {
        self.value.abs() <= self.slack
    }
}
