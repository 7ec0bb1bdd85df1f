//! Exact depth, by projecting along rows until a plane is left.
//!
//! A fullest open halfspace can be turned until its boundary meets a row, the pivot. Seen along
//! the pivot, the other rows pose the same problem in one dimension fewer, and a last slight tilt
//! takes in the rows on either ray of the pivot's line. Pivots may come in increasing order: the
//! best normals form a cone, each ridge of a cone lies in two facets, and so the facets of its
//! first facet are all cut by later rows.

use super::circle::Circle;
use super::{Cloud, Fuzzy};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::memory::Reserve;

/// A row counts as on the pivot's line only within this multiple of its own slack. A pivot just
/// beside the point has a very vague direction, and must not gather rows that merely lie near it.
const ON_LINE: f64 = 1024.0;
/// Rows visited between looks at the clock, and in the least task worth a thread.
const ROWS_PER_CHECK: usize = 1 << 14;

/// For each point, the least number of rows in a closed halfspace through it.
pub fn exact_depths(exec: &Exec, points: Cloud, rows: Cloud) -> Result<Vec<usize>> {
    points.require_dims(rows.dims)?;
    if rows.dims < 2 {
        return Err(Error::Invalid("expected 2 columns or more".into()));
    }
    let _room = rows.reserve(exec.threads().min(points.len()), rows.dims * rows.dims)?;
    let _results = Reserve::of::<[usize; 16]>(points.len())?;
    let batch = match rows.dims {
        2 => ROWS_PER_CHECK.div_ceil(rows.len().max(1)),
        _ => 1,
    };
    let batches = exec.map(points.len().div_ceil(batch), |task| {
        let mut search = Search::new(exec);
        let mut levels: Vec<_> = (1..rows.dims).map(|_| Vectors::default()).collect();
        (task * batch..points.len().min((task + 1) * batch))
            .map(|point| {
                levels[0].set_offsets(points, point, rows);
                Ok(rows.len() - search.fullest(&mut levels)?)
            })
            .collect::<Result<Vec<_>>>()
    })?;
    Ok(batches.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// The depth of one point in the plane, and the inward normal of a halfplane that attains it.
pub fn shallowest_direction(point: Cloud, rows: Cloud) -> Result<(usize, [f64; 2])> {
    point.require_dims(2)?;
    rows.require_dims(2)?;
    if point.len() != 1 {
        return Err(Error::Invalid("expected one point".into()));
    }
    let _room = rows.reserve(1, rows.dims)?;
    let (mut offsets, mut circle) = (Vectors::default(), Circle::default());
    offsets.set_offsets(point, 0, rows);
    let clear = circle.fullest(offsets.cells.as_chunks().0, 0).unwrap_or(0);
    let [x, y] = circle.normal().unwrap_or([1.0, 0.0]);
    Ok((rows.len() - clear, [-x, -y]))
}

/// Row-major vectors, none of which may be zero.
#[derive(Default)]
struct Vectors {
    cells: Vec<Fuzzy>,
    /// Those before this one have had their turn as pivot.
    first_pivot: usize,
}

impl Vectors {
    fn set_offsets(&mut self, points: Cloud, point: usize, rows: Cloud) {
        let (origin, origin_slack) = (points.values(point), points.slack(point));
        self.cells.resize(rows.values.len(), Fuzzy::default());
        let mut kept = 0;
        for row in 0..rows.len() {
            let (values, slack) = (rows.values(row), rows.slack(row));
            let offset = &mut self.cells[kept..][..rows.dims];
            for (c, cell) in offset.iter_mut().enumerate() {
                cell.value = values[c] - origin[c];
                cell.slack = slack[c] + origin_slack[c];
            }
            if !offset.iter().all(Fuzzy::may_be_zero) {
                kept += rows.dims;
            }
        }
        self.cells.truncate(kept);
    }

    /// One step of Gaussian elimination, with running error bounds. Vectors on the pivot's line
    /// vanish; the result is how many of them lay on its fuller ray.
    #[inline(always)]
    fn project(&self, pivot: usize, dims: usize, into: &mut Self, steps: &mut Vec<Step>) -> usize {
        let axis = Step::plan(&self.cells[pivot * dims..][..dims], steps);
        let steps = &steps[..dims - 1];
        into.cells.resize(self.cells.len(), Fuzzy::default());
        let (mut kept, mut on_ray) = (0, [0, 0]);
        for (index, vector) in self.cells.chunks_exact(dims).enumerate() {
            if index == pivot {
                into.first_pivot = kept;
            }
            let along = vector[axis];
            let image = &mut into.cells[kept * (dims - 1)..][..dims - 1];
            let own_slack =
                |step: &Step| vector[step.column].slack + step.ratio.abs() * along.slack;
            for (cell, step) in image.iter_mut().zip(steps) {
                cell.value = vector[step.column].value - step.ratio * along.value;
                cell.slack = own_slack(step) + step.ratio_slack * along.value.abs();
            }
            if !image.iter().all(Fuzzy::may_be_zero) {
                kept += 1;
            } else if (image.iter().zip(steps))
                .all(|(x, s)| x.value.abs() <= ON_LINE * own_slack(s))
            {
                on_ray[usize::from(along.value > 0.0)] += 1;
            }
        }
        into.cells.truncate(kept * (dims - 1));
        on_ray[0].max(on_ray[1])
    }
}

/// From `column`, subtract `ratio` times the pivot's axis.
struct Step {
    column: usize,
    ratio: f64,
    ratio_slack: f64,
}

impl Step {
    /// Fills `steps` and returns the axis: the pivot's largest coordinate that is surely not zero.
    fn plan(pivot: &[Fuzzy], steps: &mut Vec<Self>) -> usize {
        let size = |c: usize| {
            if pivot[c].may_be_zero() {
                0.0
            } else {
                pivot[c].value.abs()
            }
        };
        let axis = (1..pivot.len()).fold(0, |best, c| if size(c) > size(best) { c } else { best });
        steps.clear();
        steps.extend((0..pivot.len()).filter(|&c| c != axis).map(|column| {
            let ratio = pivot[column].value / pivot[axis].value;
            let ratio_slack = (pivot[column].slack + ratio.abs() * pivot[axis].slack) / size(axis);
            Self {
                column,
                ratio,
                ratio_slack,
            }
        }));
        axis
    }
}

struct Search<'a> {
    exec: &'a Exec,
    circle: Circle,
    steps: Vec<Step>,
    most: usize,
    rows_since_check: usize,
}

impl<'a> Search<'a> {
    fn new(exec: &'a Exec) -> Self {
        Self {
            exec,
            circle: Circle::default(),
            steps: Vec::new(),
            most: 0,
            rows_since_check: 0,
        }
    }

    /// The most vectors of `levels[0]` in an open halfspace. The other levels are scratch space,
    /// one for each lower dimension down to the plane.
    fn fullest(&mut self, levels: &mut [Vectors]) -> Result<usize> {
        self.most = 0;
        self.descend(levels, 0)?;
        Ok(self.most)
    }

    /// `gathered` rows are inside already, by way of earlier pivots.
    fn descend(&mut self, levels: &mut [Vectors], gathered: usize) -> Result<()> {
        let dims = levels.len() + 1;
        let Some((vectors, lower)) = levels.split_first_mut() else {
            return Ok(());
        };
        let count = vectors.cells.len() / dims;
        self.most = self.most.max(gathered);
        self.rows_since_check += count;
        if self.rows_since_check >= ROWS_PER_CHECK {
            self.rows_since_check = 0;
            self.exec.check()?;
        }
        if dims == 2 {
            let to_improve = self.most + 1 - gathered;
            if let Some(inside) = self.circle.fullest(vectors.cells.as_chunks().0, to_improve) {
                self.most = gathered + inside;
            }
            return Ok(());
        }
        for pivot in vectors.first_pivot..count {
            if gathered + count <= self.most {
                break;
            }
            let on_ray = match dims {
                // Nearly all the time goes here, and a constant lets the compiler unroll it.
                3 => vectors.project(pivot, 3, &mut lower[0], &mut self.steps),
                _ => vectors.project(pivot, dims, &mut lower[0], &mut self.steps),
            };
            self.descend(lower, gathered + on_ray)?;
        }
        Ok(())
    }
}
