//! The mean of a table whose damage is in single cells, and perhaps in whole rows too.

mod neighbours;
mod sheet;

use ndarray::{Array2, ArrayView2};

use super::certificate;
use super::fit::{Estimator, Fit, Options};
use super::frame::locate;
use super::prior::Prior;
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::rows::Rows;
use sheet::{KEPT, MISSING, Sheet, WILD};

/// A row is damaged as a whole if its wild cells are more than this share of it, more than twice
/// the usual number,
const CROWDED_SHARE: f64 = 0.1;
/// and too many for chance: minus the logarithm of Chernoff's bound is above this.
const CROWDED_SURPRISE: f64 = 7.0;
/// Removed rows that hold less than this share of the weight cannot have hidden many wild cells.
const WORTH_A_SECOND_LOOK: f64 = 0.01;
/// Log-odds against a group as a witness, where to be wrong costs nothing.
const SUSPICION: f32 = 4.0;
/// The most searches of a blanked table. Cost.
const ROUNDS: usize = 3;

/// Also gives the cells that were left out, `d x n`, with `Options::certify`.
/// Unlike the estimator's, the reference may hold NaN.
pub fn fit(
    exec: &Exec,
    rows: &dyn Rows,
    estimator: Estimator,
    options: &Options,
) -> Result<(Fit, Option<Array2<bool>>)> {
    let (n, d) = rows.shape();
    let given = options
        .weights
        .map_or_else(|| vec![1.0; n], <[f64]>::to_vec);

    // 1. Mark the missing and wild cells of each column, and fill them with its median.
    let mut sheet = Sheet::new(exec, rows, options, None)?;
    let present = without_empty_rows(&sheet.count(MISSING), d, &given);
    let told = present.as_deref().or(options.weights);
    let every_row = vec![true; n];
    let search = |sheet: &mut Sheet, weights: Option<&[f64]>, suspicion: f32| {
        neighbours::fill_from_neighbours(
            exec,
            sheet,
            &Prior::new(&every_row, weights),
            options.seed,
        )?;
        sheet.reveal(exec, rows, &crowded(&sheet.count(WILD), d, &given))?;
        let reference = options.reference.map(|trusted| filled(trusted, sheet));
        let options = Options {
            weigh_rows: true,
            cells_are_fenced: true,
            suspicion,
            weights,
            reference: reference.as_ref().map(|trusted| trusted.view()),
            ..*options
        };
        let survey = sheet.rows().survey(exec)?;
        Ok::<_, Error>((
            estimator(exec, &sheet.rows(), &survey, &options)?,
            survey.checksum,
        ))
    };
    let fenced_by = |weights: &[f64], sheet: Sheet| {
        let (weights, earlier) = (Some(weights), Some(sheet.into_limits()));
        Sheet::new(
            exec,
            rows,
            &Options {
                weights,
                ..*options
            },
            earlier,
        )
    };
    let is_less = |weights: &[f64], than: &[f64]| {
        weights.iter().sum::<f64>() < (1.0 - WORTH_A_SECOND_LOOK) * than.iter().sum::<f64>()
    };

    // 2. Bad rows may fill the gap below a column's wild cells, which in turn hide those rows. While
    // most columns have spikes, blank them, and let only the rows that then stay draw the fence.
    let mut witnesses = given.clone();
    for _ in 0..ROUNDS {
        if !sheet.blank_spikes(&witnesses, options.seed) {
            break;
        }
        let kept = product(
            &search(&mut sheet, Some(&witnesses), SUSPICION)?.0.weights,
            &witnesses,
        );
        let goes_on =
            is_less(&kept, &witnesses) && 2.0 * kept.iter().sum::<f64>() > given.iter().sum();
        witnesses = if goes_on { kept } else { witnesses };
        sheet = fenced_by(&witnesses, sheet)?;
        if !goes_on {
            break;
        }
    }

    // 3. Remove bad rows from the filled table, and draw the fence once more without them.
    let (mut fit, checksum) = search(&mut sheet, told, 0.0)?;
    let weights = product(&fit.weights, &given);
    if is_less(&weights, &given) {
        sheet = fenced_by(&weights, sheet)?;
    }

    // 4. Average what remains of each column.
    fit.mean = sheet.means(exec, &weights)?;
    if !options.certify {
        return Ok((fit, None));
    }

    // 5. Certify the table whose weighted mean this is: the one filled with it.
    if let Some(present) = present {
        let share = |(own, given): (&f64, &f64)| if *own > 0.0 { *given } else { 0.0 };
        let held: f64 = present.iter().zip(&given).map(share).sum();
        let unit = held / given.iter().sum::<f64>();
        let steps = fit.steps.iter_mut().chain(&mut fit.doubts);
        steps.for_each(|step| step.weight *= unit);
    }
    sheet.fill(&fit.mean);
    let counted: Vec<_> = weights.iter().map(|&w| w > 0.0).collect();
    let located = locate(exec, &sheet.rows(), &counted, options.seed)?;
    let seed = options.seed ^ checksum;
    let top = certificate::top_eigenvalue(exec, &sheet.rows(), &located, &weights, seed)?;
    fit.top_eigenvalue = Some(top);
    Ok((fit, Some(sheet.marks.mapv(|mark| mark != KEPT))))
}

fn product(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

/// The rows with too many wild cells for chance. The estimator should see those cells, since
/// the rest of such a row is suspect too.
fn crowded(wild: &[u32], d: usize, weights: &[f64]) -> Vec<usize> {
    let total: f64 = wild
        .iter()
        .zip(weights)
        .map(|(&k, w)| f64::from(k) * w)
        .sum();
    let usual = total / weights.iter().sum::<f64>();
    let is_crowded = |&i: &usize| {
        let count = f64::from(wild[i]);
        count > (CROWDED_SHARE * d as f64).max(2.0 * usual).max(1.0)
            && count * (count / usual).ln() - count + usual > CROWDED_SURPRISE
    };
    (0..wild.len()).filter(is_crowded).collect()
}

/// Weights under which rows with no value are absent, unless no row or every row is such.
fn without_empty_rows(missing: &[u32], d: usize, weights: &[f64]) -> Option<Vec<f64>> {
    let weight = |(&count, &w): (&u32, &f64)| if count as usize == d { 0.0 } else { w };
    let mut present: Vec<_> = missing.iter().zip(weights).map(weight).collect();
    let largest = present.iter().copied().fold(0.0, f64::max);
    if largest == 0.0 || present == weights {
        return None;
    }
    present.iter_mut().for_each(|w| *w /= largest);
    Some(present)
}

fn filled(trusted: ArrayView2<f64>, sheet: &Sheet) -> Array2<f64> {
    let mut rows = trusted.to_owned();
    rows.zip_mut_with(&sheet.centres, |x, &centre| {
        *x = if x.is_finite() { *x } else { centre };
    });
    rows
}
