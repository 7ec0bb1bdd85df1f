//! Features that seldom fire, under a little noise, have gaps beneath cells that any other column
//! would hold. Faults do not seek out a table's narrowest columns.

use super::constants::FAINT;
use super::gap::Gap;
use super::reader::Reading;

/// How far most columns reach from their median.
pub fn usual_reach(reading: &mut Reading) -> f64 {
    let middle = reading.reaches.len() / 2;
    match reading.reaches.is_empty() {
        true => 0.0,
        false => f64::from(
            *reading
                .reaches
                .select_nth_unstable_by(middle, f32::total_cmp)
                .1,
        ),
    }
}

/// Cells within `usual_reach` stay, if the wild cells of nearly all of many columns are so.
pub fn spare_the_faint(reading: &mut Reading, usual_reach: f64) {
    let is_faint = |gap: &Gap| gap.farthest < usual_reach && !gap.is_level;
    let (mut wild, mut faint) = (0.0, 0.0);
    for gaps in reading.gaps.chunk_by(|a, b| a.column == b.column) {
        let mut gaps = gaps.iter().filter(|gap| gap.is_wild).peekable();
        if gaps.peek().is_some() {
            (wild, faint) = (wild + 1.0, faint + f64::from(gaps.all(is_faint)));
        }
    }
    if !reading.is_widespread() && faint >= FAINT.0.max(FAINT.1 * wild) {
        for gap in &mut reading.gaps {
            gap.is_wild &= !is_faint(gap);
        }
    }
}
