//! The fence: cells that lie far beyond a gap in their own column. No fitted rule has a say in it,
//! and no unit matters. `docs/method.md` states the rule.

mod coarse;
mod column;
mod constants;
mod faint;
mod framed;
mod gap;
mod habits;
mod hidden;
mod kin;
mod reader;
mod screen;
mod tails;
mod whole;

use std::cell::RefCell;

use ndarray::ArrayView2;

use super::prior::Prior;
use super::trust;
use crate::error::Result;
use crate::exec::Exec;
use crate::rows::{Breach, Limits, Rows, Sieve};
use column::Column;
use constants::{NEARLY_HALF, SAMPLE_ROWS};
use gap::Gap;
use reader::{Reader, Reading};
pub use whole::wholly_wild;

/// A sample that may have the majority wrong grows by this factor.
const GROWTH: usize = 8;

pub struct Fence {
    pub limits: Limits,
    /// Whether most columns have wild cells.
    pub is_widespread: bool,
    /// Known if a pass was needed anyway.
    breaches: Option<Vec<Breach>>,
}

impl Fence {
    /// `None` if no cell is wild. Only rows with weight have a say, and NaN has none.
    /// The `ranges` of all cells may spare a pass.
    pub fn draw(
        exec: &Exec,
        table: &dyn Rows,
        prior: &Prior,
        reference: Option<ArrayView2<f64>>,
        ranges: Option<&Limits>,
        seed: u64,
    ) -> Result<Option<Self>> {
        let (mut reader, mut reading) = read(exec, table, prior, seed)?;
        framed::spare_the_framed(&mut reader, &mut reading)?;
        let usual_reach = faint::usual_reach(&mut reading);
        faint::spare_the_faint(&mut reading, usual_reach);
        kin::spare_the_peculiar(&reader, &mut reading)?;
        if reader.sparse.is_none() {
            hidden::find_the_hidden(&reader, &mut reading)?;
        }
        spare_the_trusted(&mut reading, reference);
        if !reader.is_sample && !reading.gaps.iter().any(|gap| gap.is_wild) {
            return Ok(None);
        }
        let mut fence = Self {
            limits: Limits::none(table.shape().1),
            is_widespread: reading.is_widespread(),
            breaches: None,
        };
        if !reader.is_sample {
            fence.close(&reading, |gap| gap.is_wild);
            return Ok(Some(fence));
        }

        fence.close(&reading, tails::is_settled);
        let watch = tails::watch(&reading, &fence.limits);
        if ranges.is_some_and(|ranges| tails::are_tame(&reading, &watch, ranges)) {
            return Ok(None);
        }
        let sieve = Sieve {
            fence: &fence.limits,
            watch: &watch,
            skipped: &prior.absent(),
        };
        let mut strays = table.strays(exec, sieve)?;
        let mut reading = tails::read(&reader, prior, &reading, &watch, &mut strays.watched)?;
        faint::spare_the_faint(&mut reading, usual_reach);
        spare_the_trusted(&mut reading, reference);
        fence.close(&reading, |gap| gap.is_wild);
        fence.is_widespread |= reading.is_widespread();
        let late = strays.watched.iter();
        let late = late.filter(|cell| fence.limits.exclude(cell.column, cell.value));
        strays.breaches.extend(late.map(|cell| Breach {
            row: cell.row,
            cells: 1,
            column: cell.column as u32,
        }));
        fence.breaches = Some(merged(strays.breaches));
        Ok(fence
            .breaches
            .as_ref()
            .is_some_and(|rows| !rows.is_empty())
            .then_some(fence))
    }

    /// The rows with weight and a wild cell, in ascending order.
    pub fn breaches(
        &mut self,
        exec: &Exec,
        table: &dyn Rows,
        prior: &Prior,
    ) -> Result<Vec<Breach>> {
        let (fence, watch) = (&self.limits, &self.limits);
        match self.breaches.take() {
            Some(breaches) => Ok(breaches),
            None => Ok(table
                .strays(
                    exec,
                    Sieve {
                        fence,
                        watch,
                        skipped: &prior.absent(),
                    },
                )?
                .breaches),
        }
    }

    /// The number of columns that have wild cells.
    pub fn columns(&self) -> usize {
        let limits = self.limits.low.iter().zip(&self.limits.high);
        limits
            .filter(|(low, high)| low.is_finite() || high.is_finite())
            .count()
    }

    fn close(&mut self, reading: &Reading, counts: impl Fn(&Gap) -> bool) {
        for gap in reading.gaps.iter().filter(|gap| counts(gap)) {
            self.limits.tighten(gap.column, gap.above, gap.limit);
        }
    }
}

/// The cells of a table's only column that are within its fence. They are finite, and sorted.
pub fn within(sorted: &[f64]) -> &[f64] {
    thread_local!(static SCRATCH: RefCell<(Column, Vec<Gap>)> = RefCell::default());
    SCRATCH.with_borrow_mut(|(column, gaps)| {
        gaps.clear();
        column.start(f64::NAN, None);
        sorted.iter().for_each(|&x| column.push(x, 1.0, 1.0));
        column.find_gaps(0, 0.0, gaps);
        gaps.iter()
            .filter(|gap| gap.is_wild)
            .fold(sorted, |cells, gap| match gap.above {
                true => &cells[..cells.partition_point(|&x| x <= gap.limit)],
                false => &cells[cells.partition_point(|&x| x < gap.limit)..],
            })
    })
}

fn read<'a>(
    exec: &'a Exec,
    table: &'a dyn Rows,
    prior: &Prior,
    seed: u64,
) -> Result<(Reader<'a>, Reading)> {
    let mut size = SAMPLE_ROWS.1;
    loop {
        let is_short = prior.count <= size * (SAMPLE_ROWS.0 / SAMPLE_ROWS.1);
        let reader = Reader::new(
            exec,
            table,
            prior,
            if is_short { prior.count } else { size },
            seed,
        );
        let reading = reader.read()?;
        let doubt = (0.5 - NEARLY_HALF) * (SAMPLE_ROWS.1 as f64 / size as f64).sqrt();
        // Whichever side is the majority, the other is about as many times its spread away.
        let is_too_close = |gap: &Gap| gap.share > 0.5 - doubt && gap.is_wild;
        if !reader.is_sample || !reading.gaps.iter().any(is_too_close) {
            return Ok((reader, reading));
        }
        size *= GROWTH;
    }
}

/// Cells stay if the trusted rows hold their share of such cells.
fn spare_the_trusted(reading: &mut Reading, reference: Option<ArrayView2<f64>>) {
    let Some(reference) = reference else {
        return;
    };
    let sides = reading
        .gaps
        .chunk_by_mut(|a, b| (a.column, a.above) == (b.column, b.above));
    for side in sides {
        // From the outside in: cells stay too if cells beyond them do.
        let mut is_spared = false;
        for gap in side.iter_mut().filter(|gap| gap.is_wild) {
            let cells = reference.column(gap.column);
            let hits = cells.iter().filter(|&&x| gap.is_short_of(x)).count();
            let trusted = cells.iter().filter(|x| x.is_finite()).count();
            is_spared |= trust::holds_its_share(hits, trusted, gap.share, gap.beyond / gap.share);
            gap.is_wild = !is_spared;
        }
    }
}

/// One for each row.
fn merged(mut breaches: Vec<Breach>) -> Vec<Breach> {
    breaches.sort_by_key(|breach| breach.row);
    breaches.dedup_by(|next, breach| {
        next.row == breach.row && {
            breach.cells += next.cells;
            breach.column = breach.column.min(next.column);
            true
        }
    });
    breaches
}
