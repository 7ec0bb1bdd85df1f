//! In a column that is mostly one value, the few other cells say what is far. Rows at 0.01 in every
//! flag would so make all the ones look wild.

use super::constants::{
    ENOUGH_CELLS, FEW_CELLS, FRAMED, NO_EXCUSE, PLAUSIBLE_MISS, RIVALS, SURE_GAP,
};
use super::gap::Gap;
use super::reader::{Reader, Reading};
use crate::error::Result;

pub fn spare_the_framed(reader: &mut Reader, reading: &mut Reading) -> Result<()> {
    if !reading.is_widespread() {
        spare_usual_jumps(reading);
    }
    if let Some(is_framing) = rows_inside_all_gaps(reader, reading)? {
        reader.leave_out(&is_framing);
        *reading = reader.read()?;
    }
    Ok(())
}

fn may_be_framed(gap: &Gap) -> bool {
    let is_inside = |mode: f64| !gap.is_short_of(mode);
    gap.is_wild && gap.mode.is_some_and(is_inside) && gap.inner > 0.0 && gap.outer > FEW_CELLS
}

/// Among flags or pixels, cells stay that reach just as far as many other columns do.
fn spare_usual_jumps(reading: &mut Reading) {
    reading.jumps.sort_unstable_by(f64::total_cmp);
    let short_of = |distance: f64| reading.jumps.partition_point(|&jump| jump < distance);
    for gap in reading.gaps.iter_mut().filter(|gap| may_be_framed(gap)) {
        let alike =
            short_of(gap.farthest * FRAMED.alike.1) - short_of(gap.farthest * FRAMED.alike.0);
        let (among_few, among_many) = FRAMED.alike_shares;
        let share = if gap.inner < ENOUGH_CELLS {
            among_few
        } else {
            among_many
        };
        gap.is_wild = (alike as f64) < RIVALS.max(share * reading.varying as f64);
    }
}

/// If the same few rows lie inside all gaps, and other rows in each column lie beyond, the first are
/// the likelier suspects, unless the others are fewer and all absurdly far.
fn rows_inside_all_gaps(reader: &Reader, reading: &Reading) -> Result<Option<Vec<bool>>> {
    let gaps: Vec<_> = reading
        .gaps
        .iter()
        .filter(|gap| may_be_framed(gap))
        .collect();
    if gaps.len() < FRAMED.fewest_columns || are_spikes(&gaps) {
        return Ok(None);
    }
    // Per row, the gaps that it lies inside, and beyond.
    let mut counts = vec![[0; 2]; reader.rows.len()];
    let stride = gaps.len().div_ceil(FRAMED.columns);
    for gap in gaps.iter().step_by(stride) {
        let cells = reader.gather(gap.column..gap.column + 1)?;
        for (counts, &x) in counts
            .iter_mut()
            .zip(&cells)
            .filter(|&(_, &x)| x.is_finite() && Some(x) != gap.mode)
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
    let are_framing =
        are_the_same && are_cheaper && recurrence(0) > FRAMED.recurrence * recurrence(1);
    Ok(are_framing.then(|| counts.iter().map(|counts| counts[0] > 0).collect()))
}

/// Cells of many sizes, at about one rate in every column.
fn are_spikes(gaps: &[&Gap]) -> bool {
    let usual = gaps.iter().map(|gap| gap.beyond.sqrt()).sum::<f64>() / gaps.len() as f64;
    let is_spiky = |gap: &&&Gap| {
        gap.top - gap.ratio > SURE_GAP.ln() && (gap.beyond.sqrt() - usual).abs() < PLAUSIBLE_MISS
    };
    2 * gaps.iter().filter(is_spiky).count() > gaps.len()
}
