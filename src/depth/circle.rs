//! The open halfplane through the origin that holds the most vectors.
//!
//! As a halfplane turns about the origin, each vector enters it once and leaves it once. The
//! events are first counted by sector, and only sectors that could hold the maximum are sorted.
//! That takes linear time on typical data, and O(n log n) at worst.

use std::cmp::Ordering;
use std::f64::consts::{FRAC_PI_2, PI, TAU};

use super::Fuzzy;

/// With fewer, counting costs more than the sorting that it saves.
const VECTORS_PER_SECTOR: usize = 2;
/// Keeps the counts in cache.
const MOST_SECTORS: usize = 1 << 13;
/// A stay and two events, in a list that may be half full.
pub(super) const BYTES_PER_VECTOR: usize = size_of::<Stay>() + 4 * size_of::<(Bearing, bool)>();

/// A direction. Its slope keeps full relative precision beside both axes, as an angle would not.
#[derive(Clone, Copy)]
struct Bearing {
    /// Anticlockwise from the negative y axis.
    sector: usize,
    slope: f64,
}

impl Bearing {
    /// `half` is the number of sectors in a half turn.
    #[inline]
    fn of(x: f64, y: f64, half: usize) -> Self {
        let slope = y / x;
        // Each operation is monotone even when rounded, so sectors never disagree with slopes.
        let turned = 0.5 + (0.5 - 0.5 / (1.0 + slope.abs())).copysign(slope);
        let within = ((turned * half as u32 as f64) as u32 as usize).min(half - 1);
        let sector = within + half * usize::from(x.is_sign_negative());
        Self { sector, slope }
    }

    fn order(&self, other: &Self) -> Ordering {
        (self.sector.cmp(&other.sector)).then_with(|| self.slope.total_cmp(&other.slope))
    }

    fn angle(&self, half: usize) -> f64 {
        self.slope.atan() + if self.sector < half { 0.0 } else { PI }
    }
}

/// The bearings of the halfplane's clockwise edge between which a vector is clear inside it.
struct Stay {
    enter: Bearing,
    leave: Bearing,
}

impl Stay {
    #[inline]
    fn of(&[x, y]: &[Fuzzy; 2], half: usize) -> Self {
        // The step to the corner of the box that lies farthest clockwise.
        let (dx, dy) = (x.slack.copysign(y.value), -y.slack.copysign(x.value));
        Self {
            enter: Bearing::of(dx - x.value, dy - y.value, half),
            leave: Bearing::of(x.value + dx, y.value + dy, half),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Sector {
    entering: usize,
    leaving: usize,
    inside_at_start: usize,
}

/// Scratch space for the search, so that millions of small ones allocate nothing.
#[derive(Default)]
pub(super) struct Circle {
    stays: Vec<Stay>,
    sectors: Vec<Sector>,
    /// Each with whether a vector enters there.
    events: Vec<(Bearing, bool)>,
    best: Option<Bearing>,
}

impl Circle {
    /// The most vectors in an open halfplane, if that is `at_least` or more.
    /// No vector's box may hold the origin.
    pub fn fullest(&mut self, vectors: &[[Fuzzy; 2]], at_least: usize) -> Option<usize> {
        self.best = None;
        let surely_reached = self.count_by_sector(vectors);
        let at_least = at_least.max(surely_reached);
        self.sort_events_that_could_reach(at_least);

        let (mut sector, mut inside, mut most) = (usize::MAX, 0, 0);
        for &(bearing, enters) in &self.events {
            if bearing.sector != sector {
                sector = bearing.sector;
                inside = self.sectors[sector].inside_at_start;
            }
            inside = if enters { inside + 1 } else { inside - 1 };
            if enters && inside > most {
                (most, self.best) = (inside, Some(bearing));
            }
        }
        (most >= at_least).then_some(most)
    }

    /// The unit normal of the halfplane just found, midway between the vectors that confine it.
    pub fn normal(&self) -> Option<[f64; 2]> {
        let (first, half) = (self.best?, self.sectors.len() / 2);
        let wraps = |bearing: &Bearing| bearing.order(&first).is_le();
        let last = (self.stays.iter().map(|stay| stay.leave))
            .min_by(|a, b| wraps(a).cmp(&wraps(b)).then_with(|| a.order(b)))?;
        let end = last.angle(half) + if wraps(&last) { TAU } else { 0.0 };
        let (sin, cos) = ((first.angle(half) + end) / 2.0 + FRAC_PI_2).sin_cos();
        Some([cos, sin])
    }

    /// Returns the most vectors inside at the start of any sector.
    fn count_by_sector(&mut self, vectors: &[[Fuzzy; 2]]) -> usize {
        let half = (vectors.len() / VECTORS_PER_SECTOR).clamp(2, MOST_SECTORS) / 2;
        self.stays.clear();
        self.stays.extend(vectors.iter().map(|v| Stay::of(v, half)));
        self.sectors.clear();
        self.sectors.resize(2 * half, Sector::default());

        let mut inside = 0;
        for Stay { enter, leave } in &self.stays {
            self.sectors[enter.sector].entering += 1;
            self.sectors[leave.sector].leaving += 1;
            inside += usize::from(match enter.sector == leave.sector {
                true => enter.order(leave).is_ge(),
                false => enter.sector > leave.sector,
            });
        }
        let mut most = 0;
        for sector in &mut self.sectors {
            sector.inside_at_start = inside;
            most = most.max(inside);
            inside = inside + sector.entering - sector.leaving;
        }
        most
    }

    fn sort_events_that_could_reach(&mut self, count: usize) {
        self.events.clear();
        let promising = |sector: &Sector| sector.inside_at_start + sector.entering >= count;
        if !self.sectors.iter().any(promising) {
            return;
        }
        for stay in &self.stays {
            for event in [(stay.enter, true), (stay.leave, false)] {
                if promising(&self.sectors[event.0.sector]) {
                    self.events.push(event);
                }
            }
        }
        // The halfplane is open, so at one bearing vectors leave before others enter.
        self.events
            .sort_unstable_by(|a, b| a.0.order(&b.0).then(a.1.cmp(&b.1)));
    }
}
