//! A copy of the table, column by column, in which cells are marked and filled in.

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut1, Axis, Zip};

use crate::error::{Error, Result};
use crate::estimators::fence::Fence;
use crate::estimators::fit::Options;
use crate::estimators::prior::Prior;
use crate::exec::Exec;
use crate::rows::{Dense, Limits, Rows, output};

/// Cells in one task, and in one tile of the transposition.
const TASK_CELLS: usize = 1 << 16;
const TILE_CELLS: usize = 1 << 13;
/// A band of the copy is at least a cache line wide, and is cut to leave this many rows a tile.
const NARROWEST_BAND: usize = 8;
const TILE_ROWS: usize = 32;
/// A column's median comes from about this many rows, which place it within a tenth of a deviation,
const MEDIAN_ROWS: usize = 255;
/// or from all rows if they hold fewer values than this.
const FEWEST_VALUES: usize = 16;

/// A column's body holds this share of its cells, and a spike is so many times as far out:
/// the second number in a column that has wild cells.
const BODY_SHARE: f64 = 0.93;
const SPIKE: (f64, f64) = (8.0, 2.5);
/// Gaussian cells seldom pass this multiple of its reach.
const BEYOND_THE_BODY: f64 = 1.7;

pub const KEPT: u8 = 0;
pub const MISSING: u8 = 1;
pub const WILD: u8 = 2;

pub struct Sheet {
    /// `d x n`, as is `marks`.
    pub cells: Array2<f64>,
    pub marks: Array2<u8>,
    /// Per column, a median.
    pub centres: Array1<f64>,
    limits: Limits,
}

impl Sheet {
    /// The table with its missing and wild cells marked, and set to their column's centre.
    /// Only rows with weight have a say in what is wild. What was wild `earlier` stays so.
    pub fn new(
        exec: &Exec,
        rows: &dyn Rows,
        options: &Options,
        earlier: Option<Limits>,
    ) -> Result<Self> {
        let ((n, d), every_row) = (rows.shape(), vec![true; rows.shape().0]);
        let prior = Prior::new(&every_row, options.weights);
        let fence = Fence::draw(exec, rows, &prior, options.reference, None, options.seed)?;
        let mut sheet = Self {
            cells: transposed(exec, rows)?,
            marks: Array2::zeros((d, n)),
            centres: Array1::zeros(d),
            limits: Limits::none(0),
        };
        let mut limits = fence.map_or_else(|| Limits::none(d), |fence| fence.limits);
        for (j, (low, high)) in earlier
            .iter()
            .flat_map(|e| e.low.iter().zip(&e.high))
            .enumerate()
        {
            limits.tighten(j, false, *low);
            limits.tighten(j, true, *high);
        }
        sheet.mark(exec, &limits, &prior, options.seed)?;
        sheet.limits = limits;
        Ok(sheet)
    }

    pub fn into_limits(self) -> Limits {
        self.limits
    }

    pub fn rows(&self) -> Dense<'_, f64> {
        Dense::new(self.cells.t())
    }

    fn mark(&mut self, exec: &Exec, limits: &Limits, prior: &Prior, seed: u64) -> Result<()> {
        let (n, width, drawn) = (
            self.cells.ncols(),
            self.task_width(),
            prior.draw(MEDIAN_ROWS, seed),
        );
        let cells = self.cells.as_slice_mut().expect("row-major");
        let marks = self.marks.as_slice_mut().expect("row-major");
        let parts = cells.chunks_mut(width * n).zip(marks.chunks_mut(width * n));
        let parts = parts.zip(self.centres.axis_chunks_iter_mut(Axis(0), width));
        exec.for_each(parts, |band, ((cells, marks), mut centres)| {
            let mut values = Vec::new();
            for (k, (column, marks)) in cells.chunks_mut(n).zip(marks.chunks_mut(n)).enumerate() {
                for (&x, mark) in column.iter().zip(&mut *marks) {
                    let if_finite = if limits.exclude(band * width + k, x) {
                        WILD
                    } else {
                        KEPT
                    };
                    *mark = if x.is_finite() { if_finite } else { MISSING };
                }
                let kept = |i: usize| (marks[i] == KEPT).then(|| column[i]);
                values.clear();
                values.extend(drawn.iter().copied().filter_map(kept));
                if values.len() < FEWEST_VALUES && drawn.len() < prior.count {
                    values = prior.rows().filter_map(kept).collect();
                }
                if let Some(last) = values.len().checked_sub(1) {
                    centres[k] = *values.select_nth_unstable_by(last / 2, f64::total_cmp).1;
                }
                for (x, &mark) in column.iter_mut().zip(&*marks) {
                    *x = if mark == KEPT { *x } else { centres[k] };
                }
            }
            exec.advance(cells.len() as u64);
        })
    }

    /// If most columns reach far beyond their bodies among the rows with weight, marks and fills
    /// all cells beyond those bodies, and says so.
    pub fn blank_spikes(&mut self, weights: &[f64], seed: u64) -> bool {
        let every_row = vec![true; weights.len()];
        let drawn = Prior::new(&every_row, Some(weights)).draw(MEDIAN_ROWS, seed);
        let reach = |(column, centre): (ArrayView1<f64>, &f64)| {
            let mut distances: Vec<_> = drawn.iter().map(|&i| (column[i] - centre).abs()).collect();
            let rank = (BODY_SHARE * (drawn.len() - 1) as f64) as usize;
            let kept = contiguous(column)
                .iter()
                .zip(weights)
                .filter(|&(_, &w)| w > 0.0);
            let farthest = kept.fold(0.0, |most: f64, (x, _)| most.max((x - centre).abs()));
            (
                *distances.select_nth_unstable_by(rank, f64::total_cmp).1,
                farthest,
            )
        };
        let reaches: Vec<_> = self
            .cells
            .rows()
            .into_iter()
            .zip(&self.centres)
            .map(reach)
            .collect();
        let vote = |(&(body, farthest), marks): (&(f64, f64), ArrayView1<u8>)| {
            let spike = if contiguous(marks).contains(&WILD) {
                SPIKE.1
            } else {
                SPIKE.0
            };
            i64::from(body > 0.0) * if farthest > spike * body { 1 } else { -1 }
        };
        if reaches.iter().zip(self.marks.rows()).map(vote).sum::<i64>() < 2 {
            return false;
        }
        for (j, (body, _)) in reaches.into_iter().enumerate() {
            let centre = self.centres[j];
            for (x, mark) in self.cells.row_mut(j).into_iter().zip(self.marks.row_mut(j)) {
                if (*x - centre).abs() > BEYOND_THE_BODY * body {
                    (*x, *mark) = (centre, WILD);
                }
            }
        }
        true
    }

    /// Per row, the number of cells with this mark.
    pub fn count(&self, wanted: u8) -> Vec<u32> {
        let mut counts = vec![0; self.marks.ncols()];
        for marks in self
            .marks
            .as_slice()
            .expect("row-major")
            .chunks(counts.len())
        {
            let pairs = counts.iter_mut().zip(marks);
            pairs.for_each(|(count, &mark)| *count += u32::from(mark == wanted));
        }
        counts
    }

    /// Puts the wild values of the chosen rows back. They stay marked.
    pub fn reveal(&mut self, exec: &Exec, rows: &dyn Rows, chosen: &[usize]) -> Result<()> {
        let d = self.cells.nrows();
        for chosen in chosen.chunks(TASK_CELLS.div_ceil(d)) {
            for (&i, raw) in chosen.iter().zip(rows.gather(exec, chosen, 0..d)?.rows()) {
                Zip::from(self.cells.column_mut(i))
                    .and(self.marks.column(i))
                    .and(raw)
                    .for_each(|x, &mark, &raw| *x = if mark == WILD { raw } else { *x });
            }
        }
        Ok(())
    }

    /// Per column, the weighted mean of the kept cells; NaN if there is none.
    pub fn means(&self, exec: &Exec, weights: &[f64]) -> Result<Array1<f64>> {
        // Shares that sum to a half, of halved cells, cannot overflow.
        let scale = 0.5 / weights.iter().sum::<f64>();
        let shares: Vec<_> = weights.iter().map(|w| w * scale).collect();
        let (mut means, width) = (self.centres.clone(), self.task_width());
        let average = |band: usize, mut means: ArrayViewMut1<f64>| {
            for (j, mean) in (band * width..).zip(&mut means) {
                let cells = contiguous(self.cells.row(j)).iter();
                let cells = cells.zip(contiguous(self.marks.row(j))).zip(&shares);
                let (half, mut sum, mut mass) = (0.5 * *mean, 0.0, 0.0);
                for ((x, &mark), share) in cells {
                    let share = share * f64::from(u8::from(mark == KEPT));
                    (sum, mass) = (sum + share * (0.5 * x - half), mass + share);
                }
                *mean = 2.0 * (half + sum / mass);
            }
        };
        exec.for_each(means.axis_chunks_iter_mut(Axis(0), width), average)?;
        Ok(means)
    }

    /// Sets the marked cells of each column to its value, unless that is NaN.
    pub fn fill(&mut self, values: &Array1<f64>) {
        Zip::from(&mut self.cells)
            .and(&self.marks)
            .and_broadcast(values.view().insert_axis(Axis(1)))
            .for_each(|x, &mark, &value| {
                if mark != KEPT && !value.is_nan() {
                    *x = value;
                }
            });
    }

    fn task_width(&self) -> usize {
        TASK_CELLS.div_ceil(self.cells.ncols())
    }
}

fn contiguous<T>(line: ArrayView1<'_, T>) -> &[T] {
    line.to_slice().expect("a row of a row-major array")
}

fn transposed(exec: &Exec, rows: &dyn Rows) -> Result<Array2<f64>> {
    let (n, d) = rows.shape();
    let mut columns = output::zeros((d, n))?;
    let width = (TILE_CELLS / n.min(TILE_ROWS)).min(d).max(NARROWEST_BAND);
    let height = TILE_CELLS / width;
    // A task is a stack of tiles, so that no two write to one page for long.
    let stack = height * (TASK_CELLS / TILE_CELLS);
    let mut bands: Vec<_> = columns.axis_chunks_iter_mut(Axis(0), width).collect();
    let parts = bands.iter_mut().enumerate().flat_map(|(band, cells)| {
        let stacks = cells.axis_chunks_iter_mut(Axis(1), stack).enumerate();
        stacks.map(move |(place, cells)| (band * width, place * stack, cells))
    });
    let failure = std::sync::OnceLock::<Error>::new();
    exec.for_each(parts, |_, (left, top, mut cells)| {
        let (serial, band) = (Exec::serial(), left..left + cells.nrows());
        for (place, mut tile) in cells.axis_chunks_iter_mut(Axis(1), height).enumerate() {
            let chosen: Vec<_> = (top + place * height..).take(tile.ncols()).collect();
            match rows.gather(&serial, &chosen, band.clone()) {
                Ok(found) => tile.assign(&found.t()),
                Err(error) => _ = failure.set(error),
            }
        }
    })?;
    failure.into_inner().map_or(Ok(columns), Err)
}
