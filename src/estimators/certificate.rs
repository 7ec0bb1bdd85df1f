//! An upper bound on the weighted covariance's top eigenvalue, on which error bounds rest.

use std::hash::{BuildHasher, RandomState};

use ndarray::{Array2, ArrayView1, Axis, concatenate};

use super::frame::Located;
use super::sample;
use super::spectrum::centred;
use crate::error::Result;
use crate::exec::Exec;
use crate::linalg::dense::largest_eigenvalue;
use crate::rows::{Moments, Rows};

/// Up to this many columns the eigenvalue comes from the whole matrix, with no Lanczos error.
const EXACT_COLUMNS: usize = 512;
/// Lanczos runs until the chance that it falls short by more than a `Shortfall` is below this, for
/// every one of so many independent starts at once.
const RISK: f64 = 1e-9;
const STARTS: usize = 8;
/// Beyond this many cells passes count for more than a close bound.
const MANY_CELLS: usize = 1 << 24;
const CLOSE: Shortfall = Shortfall {
    proved: 0.025,
    seeded: 0.03,
};
const QUICK: Shortfall = Shortfall {
    proved: 0.19,
    seeded: 0.23,
};
/// The allowance for sums in single precision, as a share of the mean squared norm in the frame.
const ROUNDING: f64 = 1e-6;
/// A Lanczos vector that shrinks by this factor is rounding: the Krylov space is exhausted.
const EXHAUSTED: f64 = 1e-10;

/// Shares of the top eigenvalue. What the seeded starts find is raised by a little more than what
/// the others do, so that it is the result.
struct Shortfall {
    proved: f64,
    seeded: f64,
}

/// In the data's units, allowances included. Infinite if a row with weight overflows the frame.
pub fn top_eigenvalue(
    exec: &Exec,
    rows: &dyn Rows,
    located: &Located,
    weights: &[f64],
    seed: u64,
) -> Result<f64> {
    let bound = if rows.shape().1 <= EXACT_COLUMNS {
        let mass: f64 = weights.iter().sum();
        let moments = rows.scatter(exec, &located.frame, weights)?;
        match rounding(&moments, mass) {
            Some(slack) => slack + largest_eigenvalue(centred(moments, mass, None).2.view())?,
            None => f64::INFINITY,
        }
    } else {
        by_lanczos(exec, rows, located, weights, seed)?
    };
    // Underflow must not turn a spread into none.
    let floor = if bound > 0.0 { f64::MIN_POSITIVE } else { 0.0 };
    Ok((bound / located.gain / located.gain).max(floor))
}

/// `None` if the sums overflowed.
fn rounding(moments: &Moments, mass: f64) -> Option<f64> {
    let finite = moments.trace.is_finite() && moments.second.iter().all(|x| x.is_finite());
    finite.then(|| ROUNDING * moments.trace / mass)
}

/// From a uniformly random start, `q` steps fall short by a share `s` with a chance of at most
/// `1.648 sqrt(d) exp(-sqrt(s) (2q - 1))`, whatever the spectrum (Kuczynski and Wozniakowski 1992).
fn steps_needed(d: usize, shortfall: f64) -> usize {
    let exponent = (1.648 * (d as f64).sqrt()).ln() - RISK.ln() / STARTS as f64;
    ((exponent / shortfall.sqrt() + 1.0) / 2.0).ceil() as usize
}

/// Independent three-term recurrences that share their passes. The bound above covers exactly
/// this: no restart, no warm start, and starts that do not depend on the data.
///
/// Whoever knows the seed can hide a direction from seeded starts, so the guarantee rests on as
/// many more that the system draws. They show in the result only if the seeded ones were fooled.
fn by_lanczos(
    exec: &Exec,
    rows: &dyn Rows,
    located: &Located,
    weights: &[f64],
    seed: u64,
) -> Result<f64> {
    let (d, mass) = (rows.shape().1, weights.iter().sum());
    let length = |v: ArrayView1<f64>| v.dot(&v).sqrt();
    let shortfall = if weights.len() * d > MANY_CELLS {
        QUICK
    } else {
        CLOSE
    };
    let steps = steps_needed(d, shortfall.proved);
    let starts =
        [seed, RandomState::new().hash_one(seed)].map(|seed| sample::gaussian(STARTS, d, seed));
    let mut current = concatenate![Axis(0), starts[0], starts[1]];
    current /= &current.map_axis(Axis(1), length).insert_axis(Axis(1));
    let mut previous = Array2::zeros((2 * STARTS, d));
    let mut tridiagonals = vec![Array2::<f64>::zeros((steps + 1, steps + 1)); 2 * STARTS];
    let mut slack = 0.0;
    for step in 0..steps {
        let moments = rows.scatter_times(exec, &located.frame, weights, current.view())?;
        let Some(allowance) = rounding(&moments, mass) else {
            return Ok(f64::INFINITY);
        };
        slack = allowance;
        let (_, _, mut next) = centred(moments, mass, Some(current.view()));
        for (i, (mut line, matrix)) in next
            .rows_mut()
            .into_iter()
            .zip(&mut tridiagonals)
            .enumerate()
        {
            let before = length(line.view());
            if step > 0 {
                line.scaled_add(-matrix[[step, step - 1]], &previous.row(i));
            }
            matrix[[step, step]] = line.dot(&current.row(i));
            line.scaled_add(-matrix[[step, step]], &current.row(i));
            let after = length(line.view());
            if after > EXHAUSTED * before && step + 1 < steps {
                matrix[[step + 1, step]] = after;
                line /= after;
            } else {
                line.fill(0.0);
            }
        }
        previous = std::mem::replace(&mut current, next);
    }
    let mut top: f64 = 0.0;
    for (i, matrix) in tridiagonals.iter().enumerate() {
        let shortfall = if i < STARTS {
            shortfall.seeded
        } else {
            shortfall.proved
        };
        top = top.max(largest_eigenvalue(matrix.view())? / (1.0 - shortfall));
    }
    Ok(top + slack)
}

#[cfg(test)]
mod tests {
    use ndarray::Array1;

    use super::*;
    use crate::estimators::testing::{exact_spectrum, gaussian};
    use crate::rows::Dense;

    #[test]
    fn bounds_the_eigenvalue_closely_from_above() {
        for (n, d, allowance) in [(200, 30, 1.001), (400, 520, 1.032), (3, 520, 1.032)] {
            let x = gaussian(n, d, 4) * 7.0;
            let weights: Vec<_> = (0..n).map(|i| 1.0 / (1 + i % 2) as f64).collect();
            let located = Located::new(Array1::ones(d), 0.01);
            let rows = Dense::new(x.view());
            let bound = top_eigenvalue(&Exec::serial(), &rows, &located, &weights, 0).unwrap();
            let ratio = bound / exact_spectrum(&x, &weights).1[0];
            assert!((1.0..allowance).contains(&ratio), "{n} x {d}: {ratio}");
        }
    }

    #[test]
    fn a_direction_hidden_from_the_seeded_starts_is_found() {
        let (d, seed) = (520, 3);
        // Two opposite rows along a direction that is orthogonal to every seeded start.
        let mut frame = concatenate![
            Axis(0),
            sample::gaussian(STARTS, d, seed),
            gaussian(2, d, 9)
        ];
        for i in 0..frame.nrows() {
            for j in 0..i {
                let (earlier, along) = (frame.row(j).to_owned(), frame.row(i).dot(&frame.row(j)));
                frame
                    .row_mut(i)
                    .scaled_add(-along / earlier.dot(&earlier), &earlier);
            }
        }
        let unit = |v: ArrayView1<f64>| &v / v.dot(&v).sqrt();
        let (hidden, seen) = (unit(frame.row(STARTS)), 0.9 * unit(frame.row(0)));
        let x = ndarray::stack![Axis(0), hidden, -&hidden, seen, -&seen];
        let (rows, located) = (Dense::new(x.view()), Located::new(Array1::zeros(d), 1.0));
        let bound = top_eigenvalue(&Exec::serial(), &rows, &located, &[1.0; 4], seed).unwrap();
        assert!((0.5..0.52).contains(&bound), "{bound}");
    }
}
