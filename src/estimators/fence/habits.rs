//! Judges each column's gaps against the other columns'. In genes, words or microbes gaps are the
//! table's habit, and a wild one must stand out from them. Where most columns show the same damage,
//! a doubtful gap is damage too.

use super::constants::{
    CELLS_APART, CROWDING_SHAPE, ENOUGH_CELLS, FEW_CELLS, GAP, HABIT, LEAD, LIKE_DAMAGE, NATS,
    NO_EXCUSE, PLAUSIBLE_MISS, RIVAL_NATS, RIVALS, SET_POINT_GAPS, SURE_GAP, SURE_NATS,
    WIDESPREAD_NATS,
};
use super::gap::{Gap, merit};

pub struct Habits {
    /// The least `strength` that stands out.
    bar: f64,
    /// The least evidence that stands out, whatever the strength.
    nats: f64,
    /// The size of a gap that no other column excuses.
    no_excuse: f64,
    /// Its logarithm, if many columns have gaps, and else zero.
    pub excusable: f64,
    damage: Option<Damage>,
    /// Whether many columns jump from their common value, as flags do, and so all may.
    has_flags: bool,
    /// Whether many columns have wild cells, if not most.
    is_scattered: bool,
}

/// What most columns show.
#[derive(Clone, Copy)]
struct Damage {
    /// The square root of the usual number of wild cells.
    usual: f64,
    /// The logarithm of the narrowest gap that could be of the same kind.
    least_ratio: f64,
}

impl Habits {
    /// `gaps` are those of `varying` columns, each of which stands for `scale` of the table's.
    pub fn new(gaps: &[Gap], varying: usize, scale: f64) -> Self {
        let columns = || gaps.chunk_by(|a, b| a.column == b.column);
        let wild = columns().filter_map(|gaps| largest(gaps, |gap| gap.is_wild, strength));
        let mut wild: Vec<_> = wild.map(strength).collect();
        wild.sort_unstable_by(|a, b| b.total_cmp(a));
        let damage = damage(gaps, varying);
        let bar = match damage {
            Some(_) => 0.0,
            None => bar(gaps, &wild, scale).min(LEAD.0 * rival(gaps, scale, strength)),
        };
        let far = columns().filter_map(|gaps| gaps.iter().find(|gap| is_beyond(gap, NO_EXCUSE.0)));
        let is_a_habit = distinct(far).len() as f64 >= (RIVALS / scale).max(HABIT * varying as f64);
        let no_excuse = if is_a_habit { NO_EXCUSE.1 } else { NO_EXCUSE.0 };
        Self {
            bar,
            no_excuse,
            excusable: if bar > 0.0 { no_excuse.ln() } else { 0.0 },
            nats: LEAD.1 * rival(gaps, scale, |gap| gap.nats * f64::from(!gap.is_level)),
            damage,
            has_flags: distinct(gaps.iter().filter(|gap| is_a_flag(gap))).len() as f64
                >= RIVALS / scale,
            is_scattered: wild.iter().filter(|&&x| x >= bar).count() as f64 >= ENOUGH_CELLS,
        }
    }

    pub fn usual_damage(&self) -> Option<f64> {
        self.damage.map(|damage| damage.usual)
    }

    /// No cell is wild that is under this many times as far out as the inner ones.
    pub fn least_height(&self) -> f64 {
        (GAP * (self.bar / CELLS_APART).exp()).min(self.no_excuse)
    }

    /// Keeps `is_wild` on the gaps that the table as a whole condemns, and sets it on a few more.
    pub fn judge(&self, gaps: &mut [Gap]) {
        for side in gaps.chunk_by_mut(|a, b| (a.column, a.above) == (b.column, b.above)) {
            for gap in &mut *side {
                gap.is_wild &= ((gap.is_sure() || gap.inner == 0.0) && strength(gap) >= self.bar)
                    || gap.nats > self.nats.max(NATS)
                    || self.damage.is_some()
                    || is_beyond(gap, self.no_excuse);
                gap.is_wild &= !(self.has_flags && is_a_flag(gap));
                // As in a saturated pixel that a cosmic ray struck.
                gap.is_wild |= self.is_scattered && gap.inner == 0.0 && gap.beyond <= FEW_CELLS;
            }
            if let Some(Damage { usual, least_ratio }) = self.damage {
                let miss = |gap: &Gap| gap.beyond.sqrt() - usual;
                let is_plausible = |gap: &Gap| {
                    gap.ratio >= least_ratio
                        && miss(gap) <= PLAUSIBLE_MISS
                        && (miss(gap) >= -PLAUSIBLE_MISS || gap.outer <= gap.inner)
                };
                let merit = |gap: &Gap| merit(gap.ratio, miss(gap));
                let limit = largest(side, is_plausible, merit).map(|gap| gap.limit);
                for gap in side {
                    // Beyond a gap that is plain by itself, wild cells may trail off behind a code.
                    let is_plain = gap.is_evident() && gap.is_high_enough() && miss(gap) > 0.0;
                    let is_wide = gap.ratio >= LIKE_DAMAGE.ln() && is_plausible(gap);
                    gap.is_wild |= Some(gap.limit) == limit || is_plain || is_wide;
                }
            }
        }
    }
}

/// A column of one value jumps to one other, and not absurdly far.
fn is_a_flag(gap: &Gap) -> bool {
    gap.inner == 0.0 && gap.is_level && gap.outer > FEW_CELLS && gap.ratio < SET_POINT_GAPS.1.ln()
}

fn is_beyond(gap: &Gap, size: f64) -> bool {
    gap.is_wild && gap.inner >= ENOUGH_CELLS && gap.size() >= size.ln()
}

/// On the scale on which the widest natural gaps of many columns are exponential.
fn strength(gap: &Gap) -> f64 {
    gap.outer.min(CELLS_APART) * (gap.size() - GAP.ln())
}

fn largest(
    gaps: &[Gap],
    wanted: impl Fn(&Gap) -> bool,
    size: impl Fn(&Gap) -> f64,
) -> Option<&Gap> {
    let gaps = gaps.iter().filter(|gap| wanted(gap));
    gaps.max_by(|a, b| size(a).total_cmp(&size(b)))
}

/// The `size` that the gaps of `RIVALS` columns reach. Fewer columns make no habit.
fn rival(gaps: &[Gap], scale: f64, size: impl Fn(&Gap) -> f64) -> f64 {
    let counts = |gap: &Gap| {
        gap.is_high_enough()
            && (gap.is_wild || gap.outer <= gap.inner)
            && gap.inner >= ENOUGH_CELLS / 2.0
    };
    let columns = gaps.chunk_by(|a, b| a.column == b.column);
    let widest = columns.filter_map(|gaps| largest(gaps, counts, &size));
    let mut sizes: Vec<_> = distinct(widest).into_iter().map(&size).collect();
    sizes.sort_unstable_by(|a, b| b.total_cmp(a));
    let rank = (RIVALS / scale).ceil() as usize;
    sizes.get(rank - 1).copied().unwrap_or(0.0)
}

/// One gap for each story: columns with the same large number of cells beyond a gap tell one.
fn distinct<'a>(gaps: impl Iterator<Item = &'a Gap>) -> Vec<&'a Gap> {
    let mut gaps: Vec<_> = gaps.collect();
    gaps.sort_by(|a, b| {
        a.beyond
            .total_cmp(&b.beyond)
            .then(b.ratio.total_cmp(&a.ratio))
    });
    gaps.dedup_by(|next, gap| next.beyond == gap.beyond && gap.beyond >= ENOUGH_CELLS);
    gaps
}

/// The least strength at which nature would make only a small share of the `wild` gaps that reach
/// it (Benjamini and Hochberg). Nature's gaps are the harmless ones inside all wild ones.
fn bar(gaps: &[Gap], wild: &[f64], scale: f64) -> f64 {
    let natural = |side: &[Gap]| {
        let inside = side.rsplit(|gap| gap.is_wild).next()?;
        largest(inside, |gap| gap.outer <= gap.inner, strength).map(strength)
    };
    let sides = gaps.chunk_by(|a, b| (a.column, a.above) == (b.column, b.above));
    let (count, sum) = sides
        .filter_map(natural)
        .fold((0.0, 0.0), |(count, sum), x| (count + 1.0, sum + x));
    if count == 0.0 {
        return 0.0;
    }
    let margin = RIVAL_NATS.min((count * scale).ln());
    let needed = |found: f64| sum / count * ((count / found).ln() + margin).max(0.0);
    let mut ranks = (1..=wild.len()).rev();
    let passing = ranks.find(|&rank| wild[rank - 1] >= needed(rank as f64));
    needed(passing.map_or(scale.recip(), |rank| rank as f64))
}

/// Amounts that reach down to their column's common value leave wide gaps among their smallest.
fn nats_if_crowding(gap: &Gap) -> f64 {
    let trails_off = gap.outer >= ENOUGH_CELLS * gap.inner && gap.height >= 2.0 * gap.ratio;
    match gap.is_tied && gap.outer > gap.inner {
        true if trails_off => 0.0,
        true => gap.ratio * gap.inner * CROWDING_SHAPE,
        false => f64::MAX,
    }
}

fn damage(gaps: &[Gap], varying: usize) -> Option<Damage> {
    let evidence = |gap: &Gap| {
        let is_sure = gap.ratio >= SURE_GAP.ln() && gap.outer <= gap.inner;
        let by_width = f64::from(is_sure) * (SURE_NATS + gap.ratio - SURE_GAP.ln());
        // A few inner cells may be small by chance, unless they recur, as counts do.
        let is_heard = gap.inner
            >= gap
                .outer
                .min(ENOUGH_CELLS)
                .min(2.0 * (gap.spacings + 1) as f64);
        let by_chance = gap.nats.max(gap.outer_nats).min(nats_if_crowding(gap));
        let by_verdict = if gap.is_wild { f64::MAX } else { by_width };
        by_verdict
            .max(gap.height_nats())
            .max(by_chance * f64::from(is_heard))
    };
    let needed = WIDESPREAD_NATS.0 + WIDESPREAD_NATS.1 / (varying as f64).sqrt();
    let votes = |gap: &Gap| gap.is_high_enough() && !(gap.is_zero && gap.ratio < SURE_GAP.ln());
    let vote = |gaps: &[Gap]| {
        let telling = |gap: &Gap| votes(gap) && evidence(gap) >= needed;
        largest(gaps, telling, |gap| gap.ratio * gap.beyond.sqrt())
            .map(|gap| (gap.beyond, gap.ratio))
    };
    let columns = gaps.chunk_by(|a, b| a.column == b.column);
    let (mut counts, mut ratios): (Vec<_>, Vec<_>) = columns.filter_map(vote).unzip();
    let at = |values: &mut [f64], part: usize| {
        *values
            .select_nth_unstable_by(values.len() / part, f64::total_cmp)
            .1
    };
    (varying >= FEW_CELLS as usize && 2 * counts.len() > varying).then(|| Damage {
        usual: at(&mut counts, 2).sqrt(),
        least_ratio: at(&mut ratios, 10) / 2.0,
    })
}
