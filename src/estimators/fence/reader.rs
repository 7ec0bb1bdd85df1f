//! Reads a table column by column, and judges the gaps that it finds.

use std::ops::Range;

use ndarray::{Array2, ArrayView1};

use super::column::Column;
use super::constants::VOTERS;
use super::gap::Gap;
use super::habits::Habits;
use super::screen::{Glance, Screen};
use crate::error::Result;
use crate::estimators::prior::Prior;
use crate::estimators::sorting::LANES;
use crate::exec::Exec;
use crate::rows::{Rows, Sparse};

/// Gathered at a time, to stay in the cache.
const BLOCK_CELLS: usize = 1 << 15;
/// Columns of a sparse table in one task.
const SPARSE_BLOCK: usize = 512;

/// What some columns hold.
#[derive(Default)]
pub struct Reading {
    /// By column, then by side, then from the outside in.
    pub gaps: Vec<Gap>,
    pub varying: usize,
    /// How far each of those reaches from its median.
    pub reaches: Vec<f32>,
    /// How far each column reaches that is largely one value and has no wild gap.
    pub jumps: Vec<f64>,
    /// One for each column, if the rows are a sample.
    pub spans: Vec<Span>,
    /// If most columns have wild cells, the square root of their usual number.
    pub usual_damage: Option<f64>,
    /// If many columns have gaps, the size up to which they may excuse one.
    pub excusable: f64,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub centre: f64,
    pub low: f64,
    pub high: f64,
}

/// The rows that are read, and the weight of each.
pub struct Reader<'a> {
    pub exec: &'a Exec,
    pub table: &'a dyn Rows,
    pub rows: Vec<usize>,
    pub weights: Vec<f64>,
    pub is_sample: bool,
    /// Whether every weight is 1.
    is_even: bool,
    /// The table, transposed, if it is sparse. All its rows are then read.
    pub sparse: Option<Sparse<'static, f64>>,
}

impl<'a> Reader<'a> {
    pub fn new(exec: &'a Exec, table: &'a dyn Rows, prior: &Prior, size: usize, seed: u64) -> Self {
        let sparse = table.sparse_columns();
        let size = if sparse.is_some() { prior.count } else { size };
        let (rows, weights) = prior.sample(size, seed);
        Self {
            exec,
            table,
            is_even: weights.iter().all(|&w| w == 1.0),
            rows,
            weights,
            is_sample: size < prior.count,
            sparse,
        }
    }

    /// `flags` has one for each row that is read.
    pub fn leave_out(&mut self, flags: &[bool]) {
        let pairs = self.rows.iter().zip(&self.weights).zip(flags);
        (self.rows, self.weights) = pairs
            .filter_map(|((&i, &w), &flag)| (!flag).then_some((i, w)))
            .unzip();
    }

    pub fn allowance(&self) -> f64 {
        (self.table.shape().1 as f64).ln()
    }

    pub fn gather(&self, columns: Range<usize>) -> Result<Array2<f64>> {
        self.table.gather(self.exec, &self.rows, columns)
    }

    pub fn read(&self) -> Result<Reading> {
        if let Some(columns) = &self.sparse {
            return self.read_sparse(columns);
        }
        let (n, d) = (self.rows.len(), self.table.shape().1);
        let (screen, blocks) = (Screen::new(n), self.blocks());
        if n > VOTERS.0 || d <= VOTERS.1 {
            return Ok(self.read_blocks(&blocks, &screen)?.judged());
        }
        let (_, habits) = self.poll(&self.voters(), &screen)?;
        join(self.exec, blocks.len(), |i| {
            let block = self.block(blocks[i].clone(), &screen, habits.least_height())?;
            Ok(block.judged_by(&habits).thinned())
        })
    }

    /// Blocks of columns that stand for all those of a wide table.
    pub fn voters(&self) -> Vec<Range<usize>> {
        let stride = self.table.shape().1.div_ceil(VOTERS.1);
        self.blocks().into_iter().step_by(stride).collect()
    }

    /// What the `voters` hold, and the habits that they show.
    pub fn poll(&self, voters: &[Range<usize>], screen: &Screen) -> Result<(Reading, Habits)> {
        let heard: usize = voters.iter().map(Range::len).sum();
        let votes = self.read_blocks(voters, screen)?;
        let scale = self.table.shape().1 as f64 / heard as f64;
        let habits = Habits::new(&votes.gaps, votes.varying, scale);
        Ok((votes.judged_by(&habits), habits))
    }

    fn read_blocks(&self, blocks: &[Range<usize>], screen: &Screen) -> Result<Reading> {
        join(self.exec, blocks.len(), |i| {
            self.block(blocks[i].clone(), screen, 0.0)
        })
    }

    pub fn blocks(&self) -> Vec<Range<usize>> {
        let width = (BLOCK_CELLS / self.rows.len()).max(1).next_multiple_of(
            if self.rows.len() < BLOCK_CELLS / (2 * LANES) {
                2 * LANES
            } else {
                LANES
            },
        );
        let d = self.table.shape().1;
        (0..d).step_by(width).map(|j| j..d.min(j + width)).collect()
    }

    fn block(&self, columns: Range<usize>, screen: &Screen, least_height: f64) -> Result<Reading> {
        let cells = self.gather(columns.clone())?;
        let (mut reading, mut column) = (Reading::default(), Column::default());
        let glances = screen.glance(cells.view(), least_height);
        // The screen counts rows, and a few heavy ones may be the body.
        let is_even = self.is_even || self.weights.iter().all(|&w| w == self.weights[0]);
        for (k, glance) in glances.into_iter().enumerate() {
            let Glance {
                centre, low, high, ..
            } = glance;
            let mut span = Span { centre, low, high };
            reading.varying += usize::from(low < high);
            reading
                .reaches
                .extend((low < high).then_some((high - centre).max(centre - low) as f32));
            if glance.may_have_gap || (low < high && (!is_even || self.table.shape().1 == 1)) {
                column.start(centre, None);
                self.fill(&mut column, cells.column(k));
                reading.add(&mut column, columns.start + k, self.allowance());
                span.centre = column.centre;
                if self.is_sample && column.is_rare() {
                    (span.low, span.high) = (span.centre, span.centre);
                }
            }
            reading.spans.extend(self.is_sample.then_some(span));
        }
        Ok(reading)
    }

    pub fn fill(&self, column: &mut Column, cells: ArrayView1<f64>) {
        if self.is_even {
            return column.push_all(cells);
        }
        for (&x, &weight) in cells.iter().zip(&self.weights) {
            column.push(x, weight, 1.0);
        }
    }

    fn read_sparse(&self, columns: &Sparse<f64>) -> Result<Reading> {
        let ((d, n), count) = (columns.shape(), self.rows.len() as f64);
        let (mut weights, total) = (vec![0.0; n], self.weights.iter().sum::<f64>());
        for (&i, &weight) in self.rows.iter().zip(&self.weights) {
            weights[i] = weight;
        }
        let block = |block: usize| {
            let (mut reading, mut column) = (Reading::default(), Column::default());
            for j in block * SPARSE_BLOCK..d.min((block + 1) * SPARSE_BLOCK) {
                let (mut weight, mut rows) = (total, count);
                column.start(0.0, None);
                for (i, x) in columns.stored(j).filter(|&(i, _)| weights[i] > 0.0) {
                    column.push(x, weights[i], 1.0);
                    (weight, rows) = (weight - weights[i], rows - 1.0);
                }
                column.push(0.0, if rows > 0.0 { weight } else { 0.0 }, rows);
                reading.add(&mut column, j, self.allowance());
                reading.varying += usize::from(rows < count);
                reading
                    .reaches
                    .extend(column.reach().map(|reach| reach as f32));
            }
            Ok(reading)
        };
        Ok(join(self.exec, d.div_ceil(SPARSE_BLOCK), block)?.judged())
    }
}

impl Reading {
    fn add(&mut self, column: &mut Column, place: usize, allowance: f64) {
        let before = self.gaps.len();
        column.find_gaps(place, allowance, &mut self.gaps);
        if !self.gaps[before..].iter().any(|gap| gap.is_wild) {
            self.jumps.extend(column.jump());
        }
    }

    pub fn is_widespread(&self) -> bool {
        self.usual_damage.is_some()
    }

    pub fn judged(self) -> Self {
        if self.gaps.is_empty() || self.varying < 2 {
            return self;
        }
        let habits = Habits::new(&self.gaps, self.varying, 1.0);
        self.judged_by(&habits)
    }

    fn judged_by(mut self, habits: &Habits) -> Self {
        habits.judge(&mut self.gaps);
        (self.usual_damage, self.excusable) = (habits.usual_damage(), habits.excusable);
        self
    }

    /// Without the harmless gaps, and with only a sample of the reaches.
    fn thinned(mut self) -> Self {
        self.gaps.retain(|gap| gap.is_wild);
        self.reaches.truncate(LANES);
        self
    }
}

/// The readings of `count` blocks of columns, as one.
pub fn join(
    exec: &Exec,
    count: usize,
    block: impl Fn(usize) -> Result<Reading> + Sync,
) -> Result<Reading> {
    if count == 1 {
        return block(0);
    }
    let mut whole = Ok(Reading::default());
    exec.fold(count, block, |_, part| match (&mut whole, part) {
        (Ok(whole), Ok(part)) => {
            whole.gaps.extend(part.gaps);
            whole.spans.extend(part.spans);
            whole.reaches.extend(part.reaches);
            whole.jumps.extend(part.jumps);
            whole.varying += part.varying;
            (whole.usual_damage, whole.excusable) = (part.usual_damage, part.excusable);
        }
        (Ok(_), Err(error)) => whole = Err(error),
        (Err(_), _) => {}
    })?;
    whole
}
