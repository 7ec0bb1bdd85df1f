//! In a column that is mostly one value, the few other cells say what is far. Rows at 0.01 in every
//! flag would so make all the ones look wild.

use super::constants::{FEW_CELLS, FRAMED, NO_EXCUSE, PLAUSIBLE_MISS, RIVALS, SURE_GAP};
use super::gap::Gap;
use super::reader::{Reader, Reading};
use crate::error::Result;

pub fn spare_the_framed(reader: &Reader, reading: &mut Reading) -> Result<()> {
    if !reading.is_widespread {
        spare_usual_jumps(reading);
    }
    spare_if_the_same_rows_are_inside(reader, reading)
}

fn may_be_framed(gap: &Gap) -> bool {
    gap.is_wild && gap.is_tied && gap.inner > 0.0 && gap.outer > FEW_CELLS
}

/// Among flags or pixels, cells stay that reach just as far as many other columns do.
fn spare_usual_jumps(reading: &mut Reading) {
    let needed = RIVALS.max(FRAMED.alike_share * reading.varying as f64);
    reading.jumps.sort_unstable_by(f64::total_cmp);
    let short_of = |distance: f64| reading.jumps.partition_point(|&jump| jump < distance);
    for gap in reading.gaps.iter_mut().filter(|gap| may_be_framed(gap)) {
        let alike =
            short_of(gap.farthest * FRAMED.alike.1) - short_of(gap.farthest * FRAMED.alike.0);
        gap.is_wild = (alike as f64) < needed;
    }
}

/// Gaps stay open if the same few rows lie inside them all, and other rows in each column lie beyond.
/// The first are then the likelier suspects, unless the others are fewer and all absurdly far.
fn spare_if_the_same_rows_are_inside(reader: &Reader, reading: &mut Reading) -> Result<()> {
    let gaps: Vec<_> = reading
        .gaps
        .iter()
        .filter(|gap| may_be_framed(gap))
        .collect();
    if gaps.len() < FRAMED.fewest_columns || are_spikes(&gaps) {
        return Ok(());
    }
    // Per row, the gaps that it lies inside, and beyond.
    let mut counts = vec![[0; 2]; reader.rows.len()];
    let stride = gaps.len().div_ceil(FRAMED.columns);
    for gap in gaps.iter().step_by(stride) {
        let cells = reader
            .table
            .gather(reader.exec, &reader.rows, gap.column..gap.column + 1)?;
        for (counts, &x) in counts
            .iter_mut()
            .zip(&cells)
            .filter(|&(_, &x)| x.is_finite() && x != gap.centre)
        {
            counts[usize::from(gap.is_short_of(x))] += 1;
        }
    }
    let rows = |side: usize| counts.iter().filter(|counts| counts[side] > 0).count() as f64;
    let recurrence = |side: usize| {
        counts
            .iter()
            .map(|counts| f64::from(counts[side]))
            .sum::<f64>()
            / rows(side)
    };
    let beyond: f64 = gaps.iter().map(|gap| gap.beyond).sum();
    let are_cheaper =
        beyond > rows(0) * recurrence(1) || gaps.iter().any(|gap| gap.ratio < NO_EXCUSE.1.ln());
    let read = gaps.len().div_ceil(stride) as f64;
    let are_the_same = 2.0 * rows(0) < counts.len() as f64 && 2.0 * recurrence(0) > read;
    if are_the_same && are_cheaper && recurrence(0) > FRAMED.recurrence * recurrence(1) {
        for gap in &mut reading.gaps {
            gap.is_wild &= !may_be_framed(gap);
        }
    }
    Ok(())
}

/// Cells of many sizes, at about one rate in every column.
fn are_spikes(gaps: &[&Gap]) -> bool {
    let usual = gaps.iter().map(|gap| gap.beyond.sqrt()).sum::<f64>() / gaps.len() as f64;
    let is_spiky = |gap: &&&Gap| {
        gap.top - gap.ratio > SURE_GAP.ln() && (gap.beyond.sqrt() - usual).abs() < PLAUSIBLE_MISS
    };
    2 * gaps.iter().filter(is_spiky).count() > gaps.len()
}
