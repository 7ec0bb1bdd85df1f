//! An upper bound on depth, by turning a halfspace along great circles.
//!
//! Each turn heads towards rows near the boundary, which is a smoothed gradient of the count, and
//! goes to the best place on that whole circle. The rows should be roughly whitened.

use ndarray::{Array1, ArrayView1, ArrayView2, aview1};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::circle::Circle;
use super::{Cloud, Fuzzy};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::memory::Reserve;

/// Successive turns heed the nearest 1/2, 1/4, ... of the rows, and start again after this many.
const BANDWIDTHS: usize = 6;
/// A band of fewer rows says little about where to turn.
const NARROWEST_BAND: usize = 4;

/// Turns each point's halfspace `turns` times, from the inward normal in that row of `starts`.
/// Returns, for each point, the rows in the final closed halfspace and its unit normal.
///
/// Every point draws the same random numbers, so that none depends on the others.
pub fn refine_directions(
    exec: &Exec,
    points: Cloud,
    rows: Cloud,
    starts: ArrayView2<f64>,
    turns: usize,
    seed: u64,
) -> Result<Vec<(usize, Array1<f64>)>> {
    points.require_dims(rows.dims)?;
    if starts.dim() != (points.len(), points.dims) || rows.len() == 0 {
        return Err(Error::Invalid(
            "expected some rows, and a start for each point".into(),
        ));
    }
    let _room = rows.reserve(exec.threads().min(points.len()), 8)?;
    let _results = Reserve::of::<f64>(points.len() * (32 + 2 * points.dims))?;
    let radii: Vec<_> = (0..rows.len())
        .map(|row| length(aview1(rows.slack(row))))
        .collect();
    let refine = |point| {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut halfspace = Halfspace::new(points, point, rows, &radii, starts.row(point));
        for turn in 0..turns {
            if halfspace.is_unbeatable() {
                break;
            }
            exec.check()?;
            let heading = halfspace.heading(rows.len() >> (1 + turn % BANDWIDTHS), &mut rng);
            halfspace.turn_towards(heading);
        }
        Ok(halfspace.finish())
    };
    exec.map(points.len(), refine)?.into_iter().collect()
}

/// A closed halfspace through a point.
struct Halfspace<'a> {
    rows: Cloud<'a>,
    point: ArrayView1<'a, f64>,
    /// The unit normal that points out of the halfspace.
    outward: Array1<f64>,
    /// The rows that differ from the point.
    others: Vec<Other>,
    circle: Circle,
}

struct Other {
    row: usize,
    distance: f64,
    /// Along the outward normal.
    height: f64,
    slack: f64,
}

impl<'a> Halfspace<'a> {
    fn new(
        points: Cloud<'a>,
        index: usize,
        rows: Cloud<'a>,
        radii: &[f64],
        inward: ArrayView1<f64>,
    ) -> Self {
        let (point, radius) = (
            aview1(points.values(index)),
            length(aview1(points.slack(index))),
        );
        let outward = &inward / -length(inward);
        let mut offset = Array1::zeros(rows.dims);
        let others = (0..rows.len())
            .map(|row| {
                offset.assign(&aview1(rows.values(row)));
                offset -= &point;
                let (distance, height) = (length(offset.view()), offset.dot(&outward));
                Other {
                    row,
                    distance,
                    height,
                    slack: radii[row] + radius,
                }
            })
            .filter(|other| other.distance > other.slack)
            .collect();
        Self {
            rows,
            point,
            outward,
            others,
            circle: Circle::default(),
        }
    }

    fn outside(&self) -> usize {
        self.others
            .iter()
            .filter(|other| other.height > other.slack)
            .count()
    }

    fn is_unbeatable(&self) -> bool {
        self.outside() == self.others.len()
    }

    /// A randomly weighted sum of unit vectors to the `band` rows nearest the boundary in angle.
    fn heading(&self, band: usize, rng: &mut impl Rng) -> Array1<f64> {
        let mut nearest: Vec<_> = (self.others.iter())
            .map(|other| (other.height.abs() / other.distance, other))
            .collect();
        let band = band.max(NARROWEST_BAND).min(nearest.len());
        nearest.select_nth_unstable_by(band - 1, |a, b| a.0.total_cmp(&b.0));
        let mut heading = Array1::zeros(self.rows.dims);
        for (_, other) in &nearest[..band] {
            let weight = rng.random::<f64>() / other.distance;
            heading.scaled_add(weight, &aview1(self.rows.values(other.row)));
            heading.scaled_add(-weight, &self.point);
        }
        heading
    }

    /// Moves to the best normal in the plane of the present one and `heading`. It also moves when
    /// that is no better, which carries the search across plateaus.
    fn turn_towards(&mut self, mut heading: Array1<f64>) {
        // Once is not enough when the heading is almost the normal.
        for _ in 0..2 {
            let overlap = heading.dot(&self.outward);
            heading.scaled_add(-overlap, &self.outward);
            heading /= length(heading.view());
        }
        if heading.iter().any(|x| !x.is_finite()) {
            return;
        }
        let sideways = self.heights(&heading);
        let shadows: Vec<_> = (self.others.iter().zip(&sideways))
            .map(|(other, &side)| {
                [other.height, side].map(|value| Fuzzy {
                    value,
                    slack: other.slack,
                })
            })
            .filter(|shadow| !shadow.iter().all(Fuzzy::may_be_zero))
            .collect();
        let found = self.circle.fullest(&shadows, self.outside());
        let Some([cos, sin]) = found.and_then(|_| self.circle.normal()) else {
            return;
        };
        self.outward = &self.outward * cos + heading * sin;
        for (other, side) in self.others.iter_mut().zip(sideways) {
            other.height = other.height * cos + side * sin;
        }
    }

    fn heights(&self, normal: &Array1<f64>) -> Vec<f64> {
        let base = self.point.dot(normal);
        let height = |other: &Other| aview1(self.rows.values(other.row)).dot(normal) - base;
        self.others.iter().map(height).collect()
    }

    /// Counts afresh, so that the bound does not rest on heights that were updated many times.
    fn finish(self) -> (usize, Array1<f64>) {
        let outside = (self.heights(&self.outward).iter().zip(&self.others))
            .filter(|&(&height, other)| height > other.slack)
            .count();
        (self.rows.len() - outside, -self.outward)
    }
}

/// The Euclidean length, also of a vector whose squares overflow or underflow.
fn length(vector: ArrayView1<f64>) -> f64 {
    match vector.dot(&vector) {
        squares if squares.is_normal() => squares.sqrt(),
        _ => vector.fold(0.0, |total, x| x.hypot(total)),
    }
}
