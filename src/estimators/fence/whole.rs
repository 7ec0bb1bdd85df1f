//! Rows that are wild in every column put a gap in each, and each would have to be sorted. A few
//! columns are enough to name such rows, and without them the others need only a glance.

use super::column::Column;
use super::constants::{JURY, SAMPLE_ROWS};
use super::screen::Screen;
use crate::error::Result;
use crate::estimators::prior::Prior;
use crate::estimators::sorting::LANES;
use crate::exec::Exec;
use crate::rows::{Breach, Limits, Rows};

/// The rows of a short table that each of `JURY` columns condemns, if nearly all columns that were
/// glanced at have a gap, and those columns agree.
pub fn wholly_wild(exec: &Exec, table: &dyn Rows, prior: &Prior) -> Result<Vec<Breach>> {
    let d = table.shape().1;
    if d <= JURY || !(JURY..=SAMPLE_ROWS.0).contains(&prior.count) || !prior.even {
        return Ok(Vec::new());
    }
    let rows: Vec<_> = prior.rows().collect();
    let cells = table.gather(exec, &rows, 0..d.min(LANES))?;
    let glances = Screen::new(rows.len()).glance(cells.view(), 0.0);
    let flagged: Vec<_> = (0..glances.len())
        .filter(|&j| glances[j].may_have_gap)
        .collect();
    if flagged.len() < JURY.max(3 * glances.len() / 4) {
        return Ok(Vec::new());
    }
    let (mut column, mut gaps, mut limits) =
        (Column::default(), Vec::new(), Limits::none(glances.len()));
    let mut votes = vec![0; rows.len()];
    for j in (0..JURY).map(|k| flagged[k * (flagged.len() - 1) / (JURY - 1)]) {
        column.start(glances[j].centre, None);
        cells
            .column(j)
            .iter()
            .for_each(|&x| column.push(x, 1.0, 1.0));
        gaps.clear();
        column.find_gaps(j, (d as f64).ln() / JURY as f64, &mut gaps);
        gaps.retain(|gap| gap.is_wild && !gap.is_tied);
        if gaps.is_empty() {
            return Ok(Vec::new());
        }
        gaps.iter()
            .for_each(|gap| limits.tighten(j, gap.above, gap.limit));
        votes
            .iter_mut()
            .zip(cells.column(j))
            .for_each(|(votes, &x)| *votes += usize::from(limits.exclude(j, x)));
    }
    let breach = |(&row, &votes)| {
        (votes == JURY).then_some(Breach {
            row,
            cells: d as u32,
            column: 0,
        })
    };
    let found: Vec<_> = rows.iter().zip(&votes).filter_map(breach).collect();
    let named = votes.iter().filter(|&&votes| votes > 0).count();
    let holds = 2 * found.len() > named && 2.0 * (prior.count - found.len()) as f64 > prior.total;
    Ok(if holds { found } else { Vec::new() })
}
