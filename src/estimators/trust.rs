//! What trusted rows say of a group that stands clear of the others.

/// A native group is found to have too few of the trusted rows this seldom.
const RISK: f64 = 1e-3;

/// Whether `hits` among so many `trusted` rows could be the due of a native group with this `share`
/// of so many `rows`.
/// A foreign group that stands clear has none, unless a trusted row is wrong too.
pub fn holds_its_share(hits: usize, trusted: usize, share: f64, rows: f64) -> bool {
    if hits == 0 || hits as f64 >= share * trusted as f64 {
        return hits > 0;
    }
    // The table's share is an estimate too.
    let share = (share * rows + hits as f64) / (rows + trusted as f64);
    let (mut log_chance, mut at_most) = (trusted as f64 * (-share).ln_1p(), 0.0);
    for k in 0..=hits {
        at_most += log_chance.exp();
        log_chance += ((trusted - k) as f64 / (k + 1) as f64 * share / (1.0 - share)).ln();
    }
    at_most > RISK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_is_the_binomial_quantile() {
        // SciPy: binom.cdf([8, 9], 100, 0.2) is 0.00086 and 0.0023.
        let holds = |hits, trusted, share| holds_its_share(hits, trusted, share, 1e9);
        assert!(!holds(8, 100, 0.2) && holds(9, 100, 0.2));
        assert!(!holds(0, 5, 0.01) && holds(1, 5, 0.45));
    }
}
