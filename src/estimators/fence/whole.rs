//! Rows that are wild in most columns put a gap in each, and each would have to be sorted. A few
//! columns are enough to name such rows, and without them the others need only a glance.

use ndarray::ArrayView2;

use super::column::Column;
use super::constants::{JURY, NEARLY_HALF, POLLED_COLUMNS, SAMPLE_ROWS, SETTLED_CELLS, VOTERS};
use super::gap::Gap;
use super::reader::Reader;
use super::screen::Screen;
use crate::error::Result;
use crate::estimators::prior::Prior;
use crate::estimators::sorting::LANES;
use crate::exec::Exec;
use crate::rows::{Breach, Limits, Rows, Sieve};

pub fn wholly_wild(exec: &Exec, table: &dyn Rows, prior: &Prior, seed: u64) -> Result<Vec<Breach>> {
    let d = table.shape().1;
    if d <= JURY || prior.count < JURY || !prior.even {
        return Ok(Vec::new());
    }
    let mut wild = by_a_jury(exec, table, prior, seed)?;
    if wild.is_empty() && prior.count <= VOTERS.0 && d > POLLED_COLUMNS {
        wild = by_a_poll(&Reader::new(exec, table, prior, prior.count, seed))?;
    }
    let leaves_most = 2.0 * (prior.count - wild.len()) as f64 > prior.total;
    Ok(if leaves_most { wild } else { Vec::new() })
}

/// Among few rows no column is sure by itself. These are wild in most of many.
fn by_a_poll(reader: &Reader) -> Result<Vec<Breach>> {
    let (voters, d) = (reader.voters(), reader.table.shape().1);
    let (votes, _) = reader.poll(&voters, &Screen::new(reader.rows.len()))?;
    let wild: Vec<_> = votes.gaps.iter().filter(|gap| gap.is_wild).collect();
    if !votes.is_widespread() || wild.is_empty() {
        return Ok(Vec::new());
    }
    let (mut counts, mut heard) = (vec![0; reader.rows.len()], 0);
    for block in voters {
        let cells = reader.gather(block.clone())?;
        let gaps = wild
            .iter()
            .filter(|gap| block.contains(&gap.column))
            .collect::<Vec<_>>();
        for gaps in gaps.chunk_by(|a, b| a.column == b.column) {
            for (count, &x) in counts
                .iter_mut()
                .zip(cells.column(gaps[0].column - block.start))
            {
                *count += usize::from(gaps.iter().any(|gap| gap.is_short_of(x)));
            }
        }
        heard += block.len();
    }
    let breach = |(&row, count): (&usize, usize)| {
        (2 * count > heard).then(|| Breach {
            row,
            cells: (d * count / heard) as u32,
            column: wild[0].column as u32,
        })
    };
    Ok(reader.rows.iter().zip(counts).filter_map(breach).collect())
}

/// The rows that each of `JURY` columns condemns, if those columns agree, and the rows lie beyond
/// all others in most of the first columns.
fn by_a_jury(exec: &Exec, table: &dyn Rows, prior: &Prior, seed: u64) -> Result<Vec<Breach>> {
    let (d, is_sample) = (table.shape().1, prior.count > SAMPLE_ROWS.0);
    let size = if is_sample {
        SAMPLE_ROWS.1
    } else {
        prior.count
    };
    let mut rows = prior.sample(size, seed).0;
    let cells = table.gather(exec, &rows, 0..d.min(LANES))?;
    let Some(jury) = Jury::call(cells.view(), d, is_sample) else {
        return Ok(Vec::new());
    };
    let votes: Vec<_> = cells
        .as_slice()
        .expect("row-major")
        .chunks_exact(cells.ncols())
        .map(|row| jury.votes(row))
        .collect();
    let named = votes.iter().filter(|&&votes| votes > 0).count();
    let is_wild: Vec<_> = votes.into_iter().map(|votes| votes == JURY).collect();
    let count = is_wild.iter().filter(|&&is_wild| is_wild).count();
    let beyond = columns_beyond(cells.view(), &is_wild);
    if 2 * count <= named || 2 * beyond <= cells.ncols() {
        return Ok(Vec::new());
    }

    if is_sample {
        rows = jury.condemned_among_all(exec, table, prior)?;
    } else {
        let mut is_wild = is_wild.into_iter();
        rows.retain(|_| is_wild.next() == Some(true));
    }
    let breach = |row: usize| Breach {
        row,
        cells: (d * beyond).div_ceil(cells.ncols()) as u32,
        column: jury.columns[0] as u32,
    };
    Ok(rows.into_iter().map(breach).collect())
}

struct Jury {
    /// Ascending.
    columns: Vec<usize>,
    limits: Limits,
}

impl Jury {
    /// The first columns with a wild gap, unless as many before them have none.
    fn call(cells: ArrayView2<f64>, d: usize, is_sample: bool) -> Option<Self> {
        let glances = Screen::new(cells.nrows()).glance(cells, 0.0);
        let flagged = (0..glances.len()).filter(|&j| glances[j].may_have_gap);
        if flagged.clone().count() < JURY.max(glances.len() / 4) {
            return None;
        }
        let mut jury = Self {
            columns: Vec::new(),
            limits: Limits::none(d),
        };
        let (mut column, mut gaps) = (Column::default(), Vec::new());
        let speaks_for_all = |gap: &Gap| gap.beyond >= SETTLED_CELLS && gap.share < NEARLY_HALF;
        for (asked, j) in flagged.enumerate() {
            column.start(glances[j].centre, None);
            column.push_all(cells.column(j));
            gaps.clear();
            column.find_gaps(j, (d as f64).ln() / JURY as f64, &mut gaps);
            gaps.retain(|gap| gap.is_wild && !gap.is_tied && (!is_sample || speaks_for_all(gap)));
            for gap in &gaps {
                jury.limits.tighten(j, gap.above, gap.limit);
            }
            jury.columns.extend(gaps.first().map(|_| j));
            if jury.columns.len() == JURY || asked > 2 * jury.columns.len() {
                break;
            }
        }
        (jury.columns.len() == JURY).then_some(jury)
    }

    fn votes(&self, row: &[f64]) -> usize {
        let condemns = |&&j: &&usize| self.limits.exclude(j, row[j]);
        self.columns.iter().filter(condemns).count()
    }

    fn condemned_among_all(
        &self,
        exec: &Exec,
        table: &dyn Rows,
        prior: &Prior,
    ) -> Result<Vec<usize>> {
        let sieve = Sieve {
            fence: &self.limits,
            watch: &self.limits,
            skipped: &prior.absent(),
        };
        let breaches = table.strays(exec, sieve)?.breaches.into_iter();
        Ok(breaches
            .filter(|breach| breach.cells as usize == JURY)
            .map(|breach| breach.row)
            .collect())
    }
}

/// The number of columns in which most of the wild rows are outside the range of the others.
fn columns_beyond(cells: ArrayView2<f64>, is_wild: &[bool]) -> usize {
    let rows = |wanted: bool| {
        let rows = cells
            .to_slice()
            .expect("row-major")
            .chunks_exact(cells.ncols());
        rows.zip(is_wild)
            .filter_map(move |(row, &is_wild)| (is_wild == wanted).then_some(row))
    };
    let (mut ranges, mut votes) = ([(f64::INFINITY, f64::NEG_INFINITY); LANES], [0; LANES]);
    for row in rows(false) {
        for ((low, high), &x) in ranges.iter_mut().zip(row) {
            (*low, *high) = (
                if x < *low { x } else { *low },
                if x > *high { x } else { *high },
            );
        }
    }
    for row in rows(true) {
        for ((votes, (low, high)), x) in votes.iter_mut().zip(&ranges).zip(row) {
            *votes += if x < low || x > high { 1 } else { -1 };
        }
    }
    votes.iter().filter(|&&votes| votes > 0).count()
}
