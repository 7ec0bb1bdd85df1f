//! A fit for each group of rows, in parallel, told as one.

use ndarray::{Array2, ArrayView1};

use super::fit::{Fit, Options, Step};
use super::job::{Job, Outcome};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::rows::{Dense, Rows, output};

/// Groups are joined into tasks of about this many cells. A smaller group never uses threads.
const TASK_CELLS: usize = 1 << 15;

/// Runs a job on a copy of some rows of a table.
pub type OnRows<'a> = dyn Fn(&Exec, &[usize], &Options) -> Result<Outcome> + Sync + 'a;

/// `groups[i]` is the group of row `i`, below `count`, or negative if the row is in none.
///
/// The fit's mean holds the groups' means one after another, with NaN for a group that has no
/// weight or was refused. Its eigenvalue is the largest, and its rows are the table's.
pub fn fit(
    exec: &Exec,
    (n, d): (usize, usize),
    (groups, count): (&[isize], usize),
    options: &Options,
    run: &OnRows,
) -> Result<Outcome> {
    let (sorted, ends) = sorted_rows(groups, count)?;
    let members: Vec<_> = ends
        .windows(2)
        .map(|ends| &sorted[ends[0]..ends[1]])
        .collect();
    let mut tasks = vec![0];
    let mut cells = 0;
    for (group, rows) in members.iter().enumerate() {
        cells += rows.len() * d;
        if cells >= TASK_CELLS || group + 1 == count {
            tasks.push(group + 1);
            cells = 0;
        }
    }
    let serial = Exec::serial();
    let one = |rows: &[usize]| {
        let weights = options.weights.map(|all| rescaled(all, rows));
        if rows.is_empty() || weights.as_ref().is_some_and(Vec::is_empty) {
            return Ok(Outcome::default());
        }
        let weights = weights.as_deref().filter(|w| w.iter().any(|&w| w < 1.0));
        let options = Options {
            weights,
            reference: None,
            ..*options
        };
        if rows.len() * d >= TASK_CELLS {
            return run(exec, rows, &options);
        }
        exec.advance((rows.len() * d) as u64);
        run(&serial, rows, &options)
    };

    let mut whole = Whole::new((n, d), count, options)?;
    let mut failure = None;
    exec.fold(
        tasks.len() - 1,
        |task| -> Result<Vec<_>> {
            let groups = &members[tasks[task]..tasks[task + 1]];
            groups.iter().map(|rows| one(rows)).collect()
        },
        |task, outcomes| match outcomes {
            Ok(outcomes) => {
                for (group, outcome) in (tasks[task]..).zip(outcomes) {
                    whole.add(group, members[group], outcome);
                }
            }
            Err(error) => _ = failure.get_or_insert(error),
        },
    )?;
    failure.map_or_else(|| Ok(whole.into_outcome()), Err)
}

/// The job on a dense copy of the chosen rows, at their own precision.
pub fn on_copy(
    job: &Job,
    exec: &Exec,
    table: &dyn Rows,
    rows: &[usize],
    options: &Options,
) -> Result<Outcome> {
    let cells = table.gather(exec, rows, 0..table.shape().1)?;
    if let Some(outcome) = job.by_shortcut(cells.view(), options) {
        return Ok(outcome);
    }
    if table.in_single_precision().is_some() {
        return job.run(exec, &Dense::new(cells.view()), options);
    }
    let single = cells.mapv(|x| x as f32);
    drop(cells);
    job.run(exec, &Dense::new(single.view()), options)
}

/// The rows, group after group, and where each group starts and the last one ends.
fn sorted_rows(groups: &[isize], count: usize) -> Result<(Vec<usize>, Vec<usize>)> {
    let grouped = || groups.iter().enumerate().filter(|&(_, &group)| group >= 0);
    let mut starts = vec![0; count + 1];
    for (_, &group) in grouped() {
        let unknown = || Error::Invalid(format!("by names group {group} of {count}"));
        *starts.get_mut(group as usize + 1).ok_or_else(unknown)? += 1;
    }
    (0..count).for_each(|group| starts[group + 1] += starts[group]);
    let (mut sorted, mut next) = (vec![0; starts[count]], starts.clone());
    for (row, &group) in grouped() {
        sorted[next[group as usize]] = row;
        next[group as usize] += 1;
    }
    Ok((sorted, starts))
}

/// The weights of these rows over the largest of them, or none at all if that is zero.
fn rescaled(weights: &[f64], rows: &[usize]) -> Vec<f64> {
    let largest = rows.iter().fold(0.0, |most: f64, &i| most.max(weights[i]));
    let scaled = rows.iter().map(|&i| weights[i] / largest);
    scaled.filter(|_| largest > 0.0).collect()
}

/// The groups' outcomes, merged.
struct Whole<'a> {
    shape: (usize, usize),
    /// With their mean.
    weights: Option<(&'a [f64], f64)>,
    fit: Fit,
    non_finite: usize,
    cells: Option<Array2<bool>>,
}

impl<'a> Whole<'a> {
    fn new((n, d): (usize, usize), count: usize, options: &Options<'a>) -> Result<Self> {
        let mut means = output::zeros((count, d))?;
        means.fill(f64::NAN);
        let reported = if options.certify { n } else { 0 };
        let fit = Fit {
            mean: means.into_flat(),
            weights: vec![1.0; reported],
            top_eigenvalue: options.certify.then_some(0.0),
            converged: true,
            ..Fit::default()
        };
        let with_mean = |w: &'a [f64]| (w, w.iter().sum::<f64>() / n as f64);
        Ok(Self {
            shape: (n, d),
            weights: options.weights.map(with_mean),
            fit,
            non_finite: 0,
            cells: None,
        })
    }

    fn add(&mut self, group: usize, rows: &[usize], outcome: Outcome) {
        let ((n, d), whole) = (self.shape, &mut self.fit);
        self.non_finite += outcome.non_finite;
        if let Some(fit) = &outcome.fit {
            (group * d..)
                .zip(&fit.mean)
                .for_each(|(j, &x)| whole.mean[j] = x);
            whole.eps_is_refuted |= fit.eps_is_refuted;
        }
        let Some(top) = &mut whole.top_eigenvalue else {
            return;
        };
        let Some(fit) = outcome.fit else {
            for &i in rows.iter().filter(|_| outcome.non_finite > 0) {
                whole.weights[i] = 0.0;
            }
            return;
        };
        *top = top.max(fit.top_eigenvalue.unwrap_or(f64::INFINITY));
        whole.converged &= fit.converged;
        for (&i, kept) in rows.iter().zip(fit.weights) {
            whole.weights[i] = kept;
        }
        let unit = self.weights.map_or(1.0, |(weights, mean)| {
            rows.iter().map(|&i| weights[i]).sum::<f64>() / rows.len() as f64 / mean
        });
        let placed = |mut step: Step| {
            step.rows.iter_mut().for_each(|i| *i = rows[*i]);
            step.weight *= unit;
            step
        };
        whole.steps.extend(fit.steps.into_iter().map(placed));
        whole.doubts.extend(fit.doubts.into_iter().map(placed));
        if let Some(own) = outcome.cells {
            let all = self.cells.get_or_insert_with(|| Array2::default((d, n)));
            let place = |(&i, row): (&usize, ArrayView1<bool>)| all.column_mut(i).assign(&row);
            rows.iter().zip(own.columns()).for_each(place);
        }
    }

    fn into_outcome(self) -> Outcome {
        Outcome {
            non_finite: self.non_finite,
            fit: Some(self.fit),
            cells: self.cells,
        }
    }
}
