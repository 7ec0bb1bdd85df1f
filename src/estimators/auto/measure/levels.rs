//! Whether a group differs from its body as flags, categories and amounts that are zero together do.

use super::super::constants::{CLUSTER, FAR_BEYOND, FEW_CARRIERS, LEVELS};
use super::super::sample::Sample;
use super::Contrast;
use super::cells::{STUCK, is_stuck, median, usual_deviation};

/// A column carries the group if its offset is at least this share of the largest.
const CARRIES: f32 = 1.0 / 3.0;
/// A column is on a grid if its values recur so many times on average.
const GRID: usize = 4;
/// The next level is within so many times the others' reach, as 100 is after 5, 10 and 20 or 30.
const NEXT_LEVEL: f32 = 5.5;
/// A grid with more levels is fine enough to show an empty stretch.
const FEW_LEVELS: usize = 8;
/// Steps within this factor are even, and such a grid may skip one level by chance.
const EVEN: f32 = 1.2;
const SKIPPED: f32 = 2.5;
/// A grid has thinned out if the group is so many times as large as its last level.
const THINNED: f32 = 8.0;
/// A group continues its body if its nearest cell, and its typical one, are within so many times the
/// body's reach. In a gamma law of shape 0.5 the median is 30 times the lowest tenth.
const ADJOINING: (f32, f32) = (2.0, 30.0);
/// Fewer cells than this share of the group's are only its own smallest, and set no scale.
const LEFTOVERS: f32 = 0.1;
/// Cells this near zero, relative to the column's centre, are zero. Precision.
const ROUNDING: f32 = 1e-5;

#[derive(Clone, Copy, PartialEq)]
pub enum OnGrid {
    /// The group starts at a level that such a column may well have next.
    NextLevel,
    /// It has a few values, past levels that no row has, as 9 is after a rating of 1 to 5.
    Code,
}

pub struct Levels<'a> {
    sample: &'a Sample<'a>,
    contrast: &'a Contrast,
    /// The largest first.
    carriers: Vec<usize>,
}

impl<'a> Levels<'a> {
    pub fn new(sample: &'a Sample<'a>, contrast: &'a Contrast) -> Self {
        let offset = &contrast.offset.vector;
        let least = CARRIES * (contrast.in_one_column * contrast.offset.squared).sqrt();
        let mut carriers: Vec<_> = (0..offset.len())
            .filter(|&j| offset[j].abs() >= least)
            .collect();
        let order = |&a: &usize, &b: &usize| offset[b].abs().total_cmp(&offset[a].abs());
        if carriers.len() > FEW_CARRIERS {
            carriers.select_nth_unstable_by(FEW_CARRIERS, order);
        }
        Self {
            sample,
            contrast,
            carriers,
        }
    }

    /// Most rows of the body have one value in each of these columns, and the group is a natural
    /// step from it.
    pub fn is_a_step_from_the_body(&self) -> bool {
        let c = self.contrast;
        let mut at_rest = vec![true; c.picked.body.len()];
        let (mut natural, mut stuck, mut at_zero) = (0, 0, 0);
        let found = self.carried_by(|j, own, body| {
            let level = median(&mut body.to_vec());
            own.retain(|&x| x != level);
            let is_level = 2 * body.iter().filter(|&&z| z == level).count() > body.len();
            if !is_level || own.is_empty() || !self.sample.may_jump(j) {
                return Some(false);
            }
            let value = median(own);
            let step = (value - level).abs();
            let usual = usual_deviation(body, level).unwrap_or(step);
            let is_stuck = is_stuck(own, value, step);
            let is_zero =
                (self.sample.zero(j)).is_some_and(|zero| (level - zero).abs() <= ROUNDING * step);
            let is_usual = LEVELS.steps.contains(&(step / usual))
                || (is_zero && !is_stuck && adjoins(own, body, level, step, c.share));
            natural += usize::from(is_usual && is_plausible(own, body, level));
            at_zero += usize::from(is_zero);
            stuck += usize::from(is_stuck);
            at_rest
                .iter_mut()
                .zip(body)
                .for_each(|(rests, &z)| *rests &= z == level);
            (2 * at_rest.iter().filter(|&&rests| rests).count() > body.len()).then_some(true)
        });
        let smooth = self
            .sample
            .distinct
            .iter()
            .filter(|&&j| self.sample.steps[j] == 0.0);
        let is_a_crowd = c.radius() < *CLUSTER.radii.start() && smooth.count() > FEW_CARRIERS;
        let are_copies = c.radius() < *CLUSTER.radii.start() || stuck == found;
        // Amounts that are zero together are many radii from a body of zeros, in enough columns.
        let is_near = c.over_radius() < FAR_BEYOND || (at_zero == found && !are_copies);
        found > 0
            && 2 * natural > found
            && is_near
            && !is_a_crowd
            && !(found > LEVELS.columns && are_copies)
    }

    /// The group is at the floor or ceiling of its columns: zero in amounts, or the end of a scale
    /// that other rows reach too.
    pub fn rests_on_a_limit(&self) -> bool {
        let found = self.carried_by(|j, own, body| {
            let (zero, limit) = (self.sample.zero(j)?, median(own));
            let (outward, rounding) = (
                self.contrast.offset.vector[j].signum(),
                ROUNDING * zero.abs(),
            );
            let at_the_limit = |cells: &[f32]| {
                cells
                    .iter()
                    .filter(|&&x| (x - limit).abs() <= rounding)
                    .count()
            };
            let is_zero = outward < 0.0 && (limit - zero).abs() <= rounding;
            Some(
                at_the_limit(own) as f32 >= STUCK.0 * own.len() as f32
                    && body.iter().all(|&z| outward * (z - limit) <= rounding)
                    && (is_zero || at_the_limit(body) as f32 > LEVELS.reached * body.len() as f32),
            )
        });
        found > 0 && (found <= LEVELS.columns || self.contrast.over_radius() < LEVELS.beside)
    }

    /// If its largest column is discrete, as prices, sizes and ratings are.
    pub fn place_on_the_grid(&self) -> Option<OnGrid> {
        let (c, &j) = (self.contrast, self.carriers.first()?);
        let [mut own, mut body] = c.picked.cells(self.sample, j).map(|mut cells| {
            cells
                .iter_mut()
                .for_each(|z| *z *= c.offset.vector[j].signum());
            cells.sort_unstable_by(f32::total_cmp);
            cells
        });
        let (cells, centre) = (body.len(), body[body.len() / 2]);
        let at_the_top = body.iter().filter(|&&z| z == body[cells - 1]).count();
        let has_thinned_out = THINNED * at_the_top as f32 / (cells as f32) < c.share;
        body.dedup();
        own.dedup();
        // Where the body is one value, only the group's own levels show the grid.
        let reach = match (body.len(), own.get(1)) {
            (1, Some(second)) => second - own[0],
            _ => (body[body.len() - 1] - centre).max(centre - body[0]),
        };
        let steps = || body.windows(2).map(|pair| pair[1] - pair[0]);
        let (least, most) = (
            steps().fold(f32::MAX, f32::min),
            steps().fold(0.0, f32::max),
        );
        // A grid that is long, or even, or has thinned out shows where its next level would be.
        let is_regular = body.len() > FEW_LEVELS
            || (body.len() > FEW_CARRIERS && (most < EVEN * least || has_thinned_out));
        let is_next = !is_regular || own[0] - body[body.len() - 1] < SKIPPED * most;
        if cells < GRID * body.len() {
            None
        } else if is_next && own[0] - centre < NEXT_LEVEL * reach {
            Some(OnGrid::NextLevel)
        } else {
            let is_apart = own[0] - body[body.len() - 1] >= SKIPPED * most;
            (body.len() > 1 && own.len() <= FEW_CARRIERS && is_apart).then_some(OnGrid::Code)
        }
    }

    /// The number of carriers on whose cells `holds(column, own, body)` is true, provided that the
    /// group is near the body in all other columns. `None` from `holds` makes it zero.
    fn carried_by(
        &self,
        mut holds: impl FnMut(usize, &mut Vec<f32>, &[f32]) -> Option<bool>,
    ) -> usize {
        let c = self.contrast;
        let (mut found, mut carried) = (0, 0.0);
        for (rank, &j) in self.carriers.iter().enumerate() {
            let [mut own, body] = c.picked.cells(self.sample, j);
            match holds(j, &mut own, &body) {
                Some(true) => (found, carried) = (found + 1, carried + c.offset.vector[j].powi(2)),
                Some(false) if found > 0 || rank + 1 < FEW_CARRIERS => {}
                _ => return 0,
            }
        }
        let rest = c.squared_distance() - carried;
        let is_near = rest <= LEVELS.beside.powi(2) * c.body.widest + CARRIES * carried;
        if is_near && carried >= CARRIES * rest {
            found
        } else {
            0
        }
    }
}

/// Whether a group's cells, typically a `step` from the `level`, go on where the body's end.
fn adjoins(own: &[f32], body: &[f32], level: f32, step: f32, share: f32) -> bool {
    let reach = body.iter().map(|z| (z - level).abs()).fold(0.0, f32::max);
    let is_near = |x: &f32| (x - level).abs() <= ADJOINING.0 * reach;
    let off_level = body.iter().filter(|&&z| z != level).count() as f32 / body.len() as f32;
    let are_leftovers = off_level * (1.0 - share) < LEFTOVERS * share;
    (own.iter().any(is_near) && step < ADJOINING.1 * reach) || are_leftovers
}

/// Whether a group's cells are like those of the body that are off its `level`: on the same grid
/// if those recur, and not copies if they do not.
fn is_plausible(own: &[f32], body: &[f32], level: f32) -> bool {
    let mut others: Vec<_> = body.iter().copied().filter(|&z| z != level).collect();
    let (cells, value) = (others.len(), own[own.len() / 2]);
    others.sort_unstable_by(f32::total_cmp);
    others.dedup();
    let are_copies = own.len() > GRID && own.iter().all(|&x| x == value);
    cells < 2 * GRID || others.contains(&value) || (cells < GRID * others.len() && !are_copies)
}
