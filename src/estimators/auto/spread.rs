//! How widely most rows spread along a line, in a way that a corrupted minority cannot inflate
//! beyond a constant times the clean rows' standard deviation.

use super::constants::{COMMON_VALUE, CROWDING};

/// A Gaussian's median distance from its centre, and its upper quartile of distances.
const GAUSSIAN: (f64, f64) = (0.6745, 1.1503);

/// Both are the standard deviation, for Gaussian rows.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    /// From the median distance.
    pub core: f64,
    /// From the upper quartile, which serves amounts that crowd at zero, but at most `CROWDING` cores.
    pub wide: f64,
    pub median: f64,
}

impl Spread {
    /// Of `(place, weight)`. A common value, such as the zero of a flag, is no part of the spread.
    /// NaN counts as infinitely far.
    pub fn of(places: impl Iterator<Item = (f32, f32)>) -> Self {
        let ordered = |(x, w): (f32, f32)| (if x.is_nan() { f32::INFINITY } else { x + 0.0 }, w);
        let mut places: Vec<_> = places.filter(|&(_, w)| w > 0.0).map(ordered).collect();
        let [median] = quantiles(&mut places, [0.5]);
        let is_common = |run: &&[(f32, f32)]| run.len() > 1 || 2.0 * weight(run) > weight(&places);
        let runs = places.chunk_by(|a, b| a.0 == b.0).filter(is_common);
        let mode = runs
            .map(|run| (run[0].0, weight(run)))
            .max_by(|a, b| a.1.total_cmp(&b.1));
        if let Some((mode, _)) = mode.filter(|mode| mode.1 > COMMON_VALUE * weight(&places)) {
            places.retain(|&(x, _)| x != mode);
        }
        places
            .iter_mut()
            .for_each(|(x, _)| *x = (*x - median).abs());
        let [half, most] = quantiles(&mut places, [0.5, 0.75]).map(f64::from);
        let core = half / GAUSSIAN.0;
        Self {
            core,
            wide: (most / GAUSSIAN.1).clamp(core, CROWDING * core),
            median: f64::from(median),
        }
    }

    /// No narrower than `deviation`.
    pub fn at_least(self, deviation: f64) -> Self {
        Self {
            core: self.core.max(deviation),
            wide: self.wide.max(deviation),
            ..self
        }
    }
}

/// The standard deviation of trusted rows.
pub fn deviation(places: impl ExactSizeIterator<Item = f32> + Clone) -> f64 {
    let count = places.len().max(1) as f64;
    let mean = places.clone().map(f64::from).sum::<f64>() / count;
    (places.map(|x| (f64::from(x) - mean).powi(2)).sum::<f64>() / count).sqrt()
}

fn weight(places: &[(f32, f32)]) -> f64 {
    places.iter().map(|&(_, w)| f64::from(w)).sum()
}

/// Sorts `places`. Zero if there is none, and never infinite.
fn quantiles<const N: usize>(places: &mut [(f32, f32)], shares: [f64; N]) -> [f32; N] {
    places.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    shares.map(|share| {
        let mut missing = share * weight(places);
        let found = places.iter().find(|&&(_, w)| {
            missing -= f64::from(w);
            missing <= 0.0
        });
        found.map_or(0.0, |&(x, _)| x.clamp(f32::MIN, f32::MAX))
    })
}
