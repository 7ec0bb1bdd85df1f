//! Applies to all rows of a long table what was learnt on its sample. Each slab of rows is
//! placed, weighed and summed while it is in the cache.

use ndarray::{Array1, Array2, ArrayView1, Axis, aview1, azip};

use super::constants::{GROSS, STRAGGLERS};
use super::lanes::{map, row, update};
use super::rule::{Losses, Rule};
use super::sample::Sample;
use super::search::{Finding, Verdict};
use super::task::Task;
use crate::error::Result;
use crate::rows::{Frame, Rows};

/// The groups of a sample, and what they leave of the table.
pub struct Found<'a> {
    pub sample: Sample<'a>,
    pub verdict: Verdict,
    pub left: Remainder,
    /// The squared length beyond which a row goes by distance alone.
    limit: f32,
}

/// What is left of a table.
#[derive(Default)]
pub struct Remainder {
    /// `sum w z`, in the frame in which the sample was gathered, and `sum w`.
    pub sum: Array1<f64>,
    pub mass: f64,
    /// If they were asked for: the losses to distance alone, and then to each rule.
    pub losses: Vec<Losses>,
    /// The squared length and the weight of each row that is longer than nearly all in the sample.
    pub stragglers: Vec<(f32, f32)>,
}

impl<'a> Found<'a> {
    /// If the groups take too much and the verdict is `last`, the latest are put back.
    pub fn extend(
        task: &Task,
        sample: Sample<'a>,
        mut verdict: Verdict,
        last: bool,
    ) -> Result<Self> {
        let (record, least) = (task.weigh_rows, task.least_after_groups());
        let mut limit = GROSS * GROSS;
        let mut left = apply(task, &sample, &verdict.removed, limit, record)?;
        while last && left.mass < least && verdict.removed.pop().is_some() {
            left = apply(task, &sample, &verdict.removed, limit, record)?;
        }
        if let Some(gap) = gap_among(&sample, &mut left.stragglers) {
            let without = apply(task, &sample, &verdict.removed, gap, record)?;
            if without.mass >= least {
                (left, limit) = (without, gap);
            }
        }
        Ok(Self {
            sample,
            verdict,
            left,
            limit,
        })
    }

    pub fn unsearched(sample: Sample<'a>, verdict: Verdict) -> Self {
        Self {
            sample,
            verdict,
            left: Remainder::default(),
            limit: f32::INFINITY,
        }
    }

    /// Whether rows that are plainly apart hold more of the weight than `eps` allows for.
    pub fn wants_more_than_eps(&self, task: &Task) -> bool {
        let is_short = self.left.mass < task.least_after_groups();
        task.eps.is_some() && (self.verdict.is_over_budget || is_short)
    }

    pub fn disagrees_with_the_reference(&self) -> bool {
        self.sample.disagrees(self.verdict.view.as_ref())
    }

    /// In the data's units. A column in which every kept row equals the centre gets exactly that.
    pub fn take_mean(&mut self) -> Array1<f64> {
        let (mut mean, frame) = (std::mem::take(&mut self.left.sum), &self.sample.frame);
        azip!((x in &mut mean, centre in &frame.centre, gain in &frame.gain) *x = *x / self.left.mass / gain + centre);
        mean
    }

    /// The weight that each row of the table has left.
    pub fn weights(&self, task: &Task) -> Result<Vec<f64>> {
        let again = self
            .left
            .losses
            .is_empty()
            .then(|| apply(task, &self.sample, &self.verdict.removed, self.limit, true));
        Ok(weights_after(
            task,
            &again.transpose()?.as_ref().unwrap_or(&self.left).losses,
        ))
    }
}

fn weights_after(task: &Task, losses: &[Losses]) -> Vec<f64> {
    let mut weights = task.prior.weights(0..task.table.shape().0);
    losses
        .iter()
        .flatten()
        .for_each(|&(i, loss)| weights[i] *= 1.0 - f64::from(loss));
    weights
}

/// A group may be too small for the sample, and far enough to matter. Gives the squared length
/// at which the tail of all rows has a wide gap, if it has one.
fn gap_among(sample: &Sample, stragglers: &mut [(f32, f32)]) -> Option<f32> {
    stragglers.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let trusted = sample.norms[sample.trusted.clone()].iter().copied();
    let reach = trusted.fold(sample.longest(STRAGGLERS.in_sample), f32::max);
    let (usual, mut last) = (
        sample.longest(usize::MAX).sqrt(),
        reach.sqrt().max(sample.largest_step),
    );
    for &(norm, _) in &*stragglers {
        let length = norm.sqrt();
        let is_apart =
            length - usual > STRAGGLERS.gap * (last - usual) && length > STRAGGLERS.longer * last;
        if last > 0.0 && is_apart {
            return Some(last * length);
        }
        last = last.max(length);
    }
    None
}

/// Takes off the groups, and the rows whose squared length is over `limit`. One pass.
pub fn apply(
    task: &Task,
    sample: &Sample,
    groups: &[Finding],
    limit: f32,
    record: bool,
) -> Result<Remainder> {
    if sample.whole {
        let gross = sample
            .gross
            .iter()
            .map(|&i| (sample.rows[i], 1.0))
            .collect();
        let placed = |group: &Finding| {
            group
                .losses
                .iter()
                .map(|&(i, loss)| (sample.rows[i], loss))
                .collect()
        };
        let losses: Vec<Losses> = [gross]
            .into_iter()
            .chain(groups.iter().map(placed))
            .collect();
        let left = Remainder::sum(
            task,
            task.table,
            &sample.frame,
            &weights_after(task, &losses),
        )?;
        return Ok(Remainder { losses, ..left });
    }
    let rules: Vec<_> = groups.iter().map(|group| &group.rule).collect();
    let screen = Screen {
        task,
        sample,
        passes: plan(sample, &rules),
        rules,
        longest: sample.longest(STRAGGLERS.in_sample),
        limit,
        record,
    };
    let slabs = task.table.slabs();
    if slabs.is_empty() {
        return screen.slab(0, task.table);
    }
    let mut whole = Ok(None::<Remainder>);
    let slab = |i: usize| screen.slab(slabs[i].0, &*slabs[i].1);
    task.exec
        .fold(slabs.len(), slab, |_, part| match (&mut whole, part) {
            (Ok(Some(whole)), Ok(part)) => whole.absorb(part),
            (Err(_), _) => {}
            (_, part) => whole = part.map(Some),
        })?;
    Ok(whole?.expect("there is a slab"))
}

impl Remainder {
    fn sum(task: &Task, rows: &dyn Rows, frame: &Frame, weights: &[f64]) -> Result<Self> {
        let sums = rows.accumulate(task.exec, frame, aview1(weights).insert_axis(Axis(0)))?;
        Ok(Self {
            sum: sums.remove_axis(Axis(0)),
            mass: aview1(weights).sum(),
            ..Self::default()
        })
    }

    /// The variance that the stragglers add, if they all lie along one direction.
    pub fn straggling(&self) -> f64 {
        let squares = self.stragglers.iter().map(|&(norm, w)| f64::from(norm * w));
        squares.sum::<f64>() / self.mass
    }

    fn absorb(&mut self, later: Self) {
        self.sum += &later.sum;
        self.mass += later.mass;
        self.stragglers.extend(later.stragglers);
        self.losses
            .iter_mut()
            .zip(later.losses)
            .for_each(|(all, more)| all.extend(more));
    }
}

/// One projection, and the rules that it serves, each with the place of its first direction.
struct Pass<'a> {
    scale: &'a Array1<f32>,
    frame: Frame,
    directions: Array2<f64>,
    rules: Vec<(usize, usize)>,
}

/// Lengths depend on the columns' scale, so rules that use them may need a pass of their own.
fn plan<'a>(sample: &'a Sample, rules: &[&'a Rule]) -> Vec<Pass<'a>> {
    let d = sample.frame.gain.len();
    let unfolded = |folded: Array1<f32>| {
        Array1::from_iter(folded.iter().cycle().take(d).map(|&x| f64::from(x)))
    };
    let pass = |scale: &'a Array1<f32>| Pass {
        scale,
        frame: sample.scaled_frame(scale),
        directions: Array2::zeros((0, d)),
        rules: Vec::new(),
    };
    let mut passes = vec![pass(&sample.scale)];
    for (i, rule) in rules.iter().enumerate() {
        let serves = |pass: &Pass| rule.line.norm == 0.0 || pass.scale == rule.scale;
        let place = passes.iter().position(serves).unwrap_or_else(|| {
            passes.push(pass(&rule.scale));
            passes.len() - 1
        });
        let pass = &mut passes[place];
        pass.rules.push((i, pass.directions.nrows()));
        let (change, own) = (
            &rule.scale / pass.scale,
            rule.line.direction.iter().map(ArrayView1::from),
        );
        for direction in own.chain(rule.line.axes.rows()) {
            pass.directions
                .push_row(unfolded(&direction * &change).view())
                .expect("equal lengths");
        }
    }
    passes
}

struct Screen<'a> {
    task: &'a Task<'a>,
    sample: &'a Sample<'a>,
    rules: Vec<&'a Rule>,
    passes: Vec<Pass<'a>>,
    longest: f32,
    limit: f32,
    record: bool,
}

impl Screen<'_> {
    fn slab(&self, first: usize, slab: &dyn Rows) -> Result<Remainder> {
        let prior = &self.task.prior;
        let mut weights = prior.weights(first..first + slab.shape().0);
        let mut recorded = vec![Losses::new(); if self.record { self.rules.len() + 1 } else { 0 }];
        let mut take = |step: usize, losses: &[f32]| {
            if self.record {
                let rows = (first..).zip(losses.iter().copied());
                recorded[step]
                    .extend(rows.filter(|&(i, loss)| loss > 0.0 && prior.weight(i) > 0.0));
            }
            weights
                .iter_mut()
                .zip(losses)
                .for_each(|(w, &loss)| *w *= f64::from(1.0 - loss));
        };
        let mut norms = Vec::new();
        for pass in &self.passes {
            let seen = slab.project(self.task.exec, &pass.frame, pass.directions.view())?;
            for &(i, mut next) in &pass.rules {
                let Rule { line, edge, .. } = self.rules[i];
                let mut places = vec![line.constant; seen.squared_norms.len()];
                if line.norm != 0.0 {
                    update(&mut places, &seen.squared_norms, |x, norm| {
                        x + line.norm * norm
                    });
                }
                if line.direction.is_some() {
                    update(&mut places, row(&seen.coordinates, next), |x, along| {
                        x + along
                    });
                    next += 1;
                }
                for (j, &origin) in (next..).zip(&line.origin) {
                    update(&mut places, row(&seen.coordinates, j), |x, y| {
                        x + line.curvature * (y - origin).powi(2)
                    });
                }
                line.link.apply(&mut places);
                edge.apply(&mut places);
                take(i + 1, &places);
            }
            if norms.is_empty() {
                norms = seen.squared_norms;
                take(
                    0,
                    &map(
                        &norms,
                        &norms,
                        |norm, _| if norm <= self.limit { 0.0 } else { 1.0 },
                    ),
                );
            }
        }
        let far = norms
            .iter()
            .zip(&weights)
            .filter(|&(&norm, &w)| norm > self.longest && w > 0.0);
        Ok(Remainder {
            losses: recorded,
            stragglers: far.map(|(&norm, &w)| (norm, w as f32)).collect(),
            ..Remainder::sum(self.task, slab, &self.sample.frame, &weights)?
        })
    }
}
