//! Whether a group differs from its body as flags, categories and amounts that are zero together do.

use super::super::constants::{CLUSTER, FEW_CARRIERS, LEVELS};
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
/// Cells this near zero, relative to the column's centre, are zero. Precision.
const ROUNDING: f32 = 1e-5;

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
        let (mut natural, mut stuck) = (0, 0);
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
            natural += usize::from(
                LEVELS.steps.contains(&(step / usual)) && is_plausible(own, body, level),
            );
            stuck += usize::from(is_stuck(own, value, step));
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
        found > 0 && 2 * natural > found && !is_a_crowd && !(found > LEVELS.columns && are_copies)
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

    /// Its largest column is discrete, as prices, sizes and ratings are, and the group starts at a
    /// level that such a column may well have next.
    pub fn is_the_next_level(&self) -> bool {
        let (c, Some(&j)) = (self.contrast, self.carriers.first()) else {
            return false;
        };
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
        cells >= GRID * body.len() && is_next && own[0] - centre < NEXT_LEVEL * reach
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
