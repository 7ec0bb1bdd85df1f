//! Flags with cells between their two values: a confident classifier's probabilities, and flags
//! whose holes were filled with their mean. They look like a narrow body with absurd cells beyond it.

/// The stretch at each end in which those cells crowd.
pub const END: f64 = 0.1;
/// So many different cells must lie in each, since copies of one value may be a code.
const FEWEST_VALUES: usize = 5;
/// A value was imputed if it is within this share of the others' mean. Where the flag's jump is no
/// multiple of it, as a code would be, so many standard errors are allowed for a part of the table.
const IMPUTED: (f64, f64) = (0.005, 2.5);
/// Fewer ones than this widen that allowance no further.
const FEWEST_ONES: f64 = 10.0;

/// The flag's two values, the lower first. Each of `cells` is a value and its number of rows.
pub fn ends(cells: impl Iterator<Item = (f64, f64)> + Clone) -> Option<[f64; 2]> {
    let are_probabilities = are_probabilities(cells.clone().map(|(x, _)| x));
    are_probabilities
        .then_some([0.0, 1.0])
        .or_else(|| ends_if_imputed(cells))
}

/// Whether the cells crowd towards 0 and towards 1, and stop at both. Far ones have no say.
fn are_probabilities(cells: impl Iterator<Item = f64>) -> bool {
    // For each end, the values near it, and those in the rest of its half.
    let (mut near, mut between, mut last) = ([0; 2], [0; 2], [f64::NAN; 2]);
    for x in cells.filter(|x| (-1.0..=2.0).contains(x)) {
        let end = usize::from(x > 0.5);
        let distance = [x, 1.0 - x][end];
        if distance < 0.0 {
            return false;
        } else if x != last[end] {
            let counts = if distance < END {
                &mut near
            } else {
                &mut between
            };
            counts[end] += 1;
            last[end] = x;
        }
    }
    (0..2).all(|end| near[end] >= FEWEST_VALUES.max(between[end] / 2))
}

fn ends_if_imputed(cells: impl Iterator<Item = (f64, f64)>) -> Option<[f64; 2]> {
    let mut levels = [(0.0, 0.0); 3];
    for (x, rows) in cells {
        let level = levels
            .iter_mut()
            .find(|&&mut (value, seen)| seen == 0.0 || value == x)?;
        *level = (x, level.1 + rows);
    }
    (levels[2].1 > 0.0).then(|| levels.sort_by(|a, b| a.0.total_cmp(&b.0)))?;
    let [low, (imputed, _), high] = levels;
    let (common, rare) = if low.1 > high.1 {
        (low, high)
    } else {
        (high, low)
    };
    let ratio = (rare.0 - common.0) / (imputed - common.0);
    let may_be_a_code = (ratio - ratio.round()).abs() < IMPUTED.0;
    let luck = IMPUTED.1 / rare.1.max(FEWEST_ONES).sqrt();
    let miss = (ratio * rare.1 / (rare.1 + common.1)).ln().abs();
    let is_near = miss < if may_be_a_code { IMPUTED.0 } else { luck };
    (is_near && ratio > 1.0 / END).then_some([low.0, high.0])
}
