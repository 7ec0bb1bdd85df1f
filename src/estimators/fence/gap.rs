//! An empty stretch in a column, and whether the column alone condemns the cells beyond it.

use super::constants::{
    BEYOND_CROWDING, BUNCHED, CLUMP, ENOUGH_CELLS, FEW_CELLS, FEWEST_SPACINGS, GAP,
    HEIGHT_BY_SHARE, MISS_COST, NATS, SET_POINT_GAPS, SURE_COLUMNS, SURE_GAP, TOWERING,
};

/// Distances are from the column's median, and ratios are logarithms. The *outer* cells lie beyond
/// the gap, and short of any wild gap farther out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gap {
    pub column: usize,
    pub above: bool,
    /// The column's commonest value, if it is very common.
    pub mode: Option<f64>,
    /// A value within the gap, and the farthest one inside it.
    pub limit: f64,
    pub edge: f64,
    /// The distance of the farthest outer cell.
    pub farthest: f64,
    /// The distance of the nearest outer cell over that of the farthest inner one.
    pub ratio: f64,
    /// The same for the typical outer cell, and for the farthest.
    pub height: f64,
    pub top: f64,
    /// The number of outer cells, and their share of the weight but for one of them.
    pub outer: f64,
    pub outer_share: f64,
    /// The number of all cells beyond the gap, and their share of the weight.
    pub beyond: f64,
    pub share: f64,
    /// The number of nearer cells, on either side, that differ from the median.
    pub inner: f64,
    /// Those of them that are short of the gap. On the other side, some may be level with it.
    pub within: f64,
    /// Whether most cells are the median, the outer ones copies of one value, and that value zero.
    pub is_tied: bool,
    pub is_level: bool,
    pub is_zero: bool,
    /// Minus the logarithm of the chance that the tail beneath makes such a gap, and the number
    /// of spacings that this rests on.
    pub nats: f64,
    pub spacings: usize,
    /// The logarithm of the number of columns, each of which could have made it by chance.
    pub allowance: f64,
    /// The same chance, by the spacings among the outer cells.
    pub outer_nats: f64,
    pub is_wild: bool,
}

/// Of a cut at a gap of this `ratio`, whose number of cells is `miss` off the usual one, in roots.
pub fn merit(ratio: f64, miss: f64) -> f64 {
    ratio.min(SURE_GAP.ln()) - MISS_COST * miss * miss
}

impl Gap {
    /// Whether `x` lies beyond it.
    pub fn is_short_of(&self, x: f64) -> bool {
        if self.above {
            x > self.limit
        } else {
            x < self.limit
        }
    }

    pub fn condemns(&self) -> bool {
        if !self.is_high_enough() {
            return false;
        }
        if self.inner == 0.0 {
            let is_one_value = self.top - self.ratio < 2f64.ln();
            let (to_one, to_many) = SET_POINT_GAPS;
            return self.ratio >= if is_one_value { to_one } else { to_many }.ln();
        }
        let is_a_tail =
            self.outer > ENOUGH_CELLS && self.height - self.ratio > BUNCHED * self.ratio;
        self.is_sure() || (self.is_evident() && !is_a_tail)
    }

    /// Whether the tail beneath would seldom make it. Zero is a value of its own in many columns:
    /// no purchase, no hours worked.
    pub fn is_evident(&self) -> bool {
        let is_a_clump = self.outer > FEW_CELLS && self.height - self.ratio < CLUMP.0 * self.ratio;
        let nats = self.nats + if is_a_clump { CLUMP.1 } else { 0.0 };
        !self.is_zero && self.spacings >= FEWEST_SPACINGS && nats >= NATS + self.allowance
    }

    /// Codes and junk may reach down towards the gap, but a narrow gap must speak for itself.
    pub fn size(&self) -> f64 {
        let has_a_body = self.spacings >= FEWEST_SPACINGS || 2.0 * self.outer <= self.inner;
        if self.is_sure() && has_a_body {
            self.height
        } else {
            self.ratio
        }
    }

    pub fn is_high_enough(&self) -> bool {
        let stretch = |pair: &[(f64, f64)]| {
            let ((from, low), (to, high)) = (pair[0], pair[1]);
            ((self.outer_share - from) / (to - from)).clamp(0.0, 1.0) * (high / low).ln()
        };
        let (least_share, least) = HEIGHT_BY_SHARE[0];
        self.outer_share <= least_share
            || self.size() >= least.ln() + HEIGHT_BY_SHARE.windows(2).map(stretch).sum::<f64>()
    }

    pub fn is_sure(&self) -> bool {
        // The few cells of a mostly equal column may be small by chance, far more than Gaussian ones.
        let is_lone = self.outer == 1.0 && !self.is_tied;
        let shortfall = (ENOUGH_CELLS / self.inner / if is_lone { 2.0 } else { 1.0 }).max(1.0);
        // The chance that cells crowd at the median falls as the gap to the power of their number.
        let excused = self.allowance.min(SURE_COLUMNS.ln()) / self.inner.max(ENOUGH_CELLS);
        let by_chance = (self.allowance / self.within.max(1.0) - excused).exp();
        let wide = SURE_GAP * shortfall * if self.is_tied { shortfall } else { by_chance };
        let may_be_crowding =
            self.is_tied && shortfall > 1.0 && self.height - self.ratio > GAP.ln();
        let is_far_from_the_centre = self.outer <= FEW_CELLS.max(self.inner / 4.0)
            || (self.spacings < FEW_CELLS as usize && !may_be_crowding)
            || self.nats >= NATS
            || self.ratio * self.inner >= BEYOND_CROWDING;
        (self.ratio >= wide.ln() && is_far_from_the_centre) || self.is_towering()
    }

    fn is_towering(&self) -> bool {
        self.height >= TOWERING.ln() && self.height_nats() >= NATS + self.allowance
    }

    /// Minus the logarithm of the chance that a tail with a mean puts a small share of the cells so
    /// far out, by Chernoff's bound on the mean of their logarithms.
    pub fn height_nats(&self) -> f64 {
        let (is_a_tail, height) = (
            self.inner >= ENOUGH_CELLS.max(4.0 * self.outer),
            self.height.max(1.0),
        );
        f64::from(is_a_tail) * self.outer * (height - 1.0 - height.ln())
    }
}
