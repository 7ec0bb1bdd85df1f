//! A robust centre and scale, so that later passes neither overflow nor cancel.
//!
//! The centre is the coordinate median of a sample. A small sample may hold a corrupted majority
//! by chance, so the sample grows for as long as such luck could change the frame by much.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2};

use super::sample;
use super::sorting::{ColumnSorter, LANES, Line, Tile, line_at};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::rows::{Frame, InstructionSet, Rows};

/// A row whose squared norm in the frame is larger could overflow a sum in single precision.
pub const LARGEST_SQUARED_NORM: f32 = 1e24;

/// The first sample is this share of the rows, which costs well under a pass,
const SAMPLED_SHARE: usize = 32;
/// within these limits.
const SAMPLE_SIZES: (usize, usize) = (31, 255);
/// A table within either pair of limits, on rows and on cells, is not sampled at all.
const SMALL_TABLES: [(usize, usize); 2] = [(64, 1 << 20), (1024, 1 << 15)];
const GROWTH: usize = 8;
/// A sample of `m` rows misplaces the median by more than this times `sqrt(m)` ranks with a
/// chance of 5e-6 (4.4 standard deviations).
const LUCK: f64 = 2.2;
/// A frame that is off by less than this factor still leaves single precision a few digits.
const HARMLESS_FACTOR: f64 = 4096.0;
/// Gathered at a time, to stay in the cache.
const BLOCK_CELLS: usize = 1 << 15;
/// The shortest length in a frame whose square is still safe in single precision.
const SHORTEST: f64 = 1e-9;
const GAINS: (f64, f64) = (f64::MIN_POSITIVE, 1e300);

#[derive(Clone, Debug)]
pub struct Located {
    pub frame: Frame,
    /// Lengths in the frame over lengths in the data's units: one gain for all columns.
    pub gain: f64,
}

impl Located {
    pub fn new(centre: Array1<f64>, gain: f64) -> Self {
        let gain = gain.clamp(GAINS.0, GAINS.1);
        let frame = Frame {
            gain: Array1::from_elem(centre.len(), gain),
            centre,
        };
        Self { frame, gain }
    }
}

/// A frame in which the typical row among `finite` has length about 1.
///
/// Each coordinate of the centre is a cell of the data. If most rows are identical, they are the
/// centre, and the gain suits the others.
pub fn locate(exec: &Exec, rows: &dyn Rows, finite: &[bool], seed: u64) -> Result<Located> {
    let (n, d) = (finite.iter().filter(|&&yes| yes).count(), rows.shape().1);
    if n == 0 {
        return Err(Error::Invalid("X has no finite row".into()));
    }
    let mut size = match SMALL_TABLES
        .iter()
        .any(|&(rows, cells)| n <= rows && n * d <= cells)
    {
        true => n,
        false => (n / SAMPLED_SHARE).clamp(SAMPLE_SIZES.0, SAMPLE_SIZES.1) | 1,
    };
    let summary = loop {
        let summary = summarise(exec, rows, &sample::uniform(finite, size, seed))?;
        if size >= n || summary.is_settled() {
            break summary;
        }
        size = size * GROWTH + 1;
    };
    let typical = summary.distances[summary.distances.len() / 2];
    let centre = Array1::from(summary.centre);
    if typical > 0.0 {
        Ok(Located::new(centre, typical.recip()))
    } else {
        suit_the_minority(exec, rows, centre, finite, seed)
    }
}

/// `|a - b|`, without overflow or underflow on the way.
pub fn distance(a: ArrayView1<f64>, b: ArrayView1<f64>) -> f64 {
    let (a, b) = (a.as_standard_layout(), b.as_standard_layout());
    slice_distance(
        a.as_slice().expect("standard layout"),
        b.as_slice().expect("standard layout"),
    )
}

#[inline(always)]
fn slice_distance(a: &[f64], b: &[f64]) -> f64 {
    let ((a_lines, a_rest), (b_lines, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_lines.iter().zip(b_lines) {
        for lane in 0..LANES {
            sums[lane] += (a[lane] - b[lane]).powi(2);
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| (a - b).powi(2));
    let squared: f64 = rest.chain(sums).sum();
    if (1e-280..1e280).contains(&squared) {
        return squared.sqrt();
    }
    let gaps = || a.iter().zip(b).map(|(a, b)| a - b);
    let unit = gaps().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    if unit == 0.0 || unit.is_infinite() {
        return unit;
    }
    unit * gaps().fold(0.0, |sum, x| sum + (x / unit).powi(2)).sqrt()
}

/// What a sample says about some columns.
struct Summary {
    centre: Vec<f64>,
    /// From each sampled row to the centre; in ascending order once all columns are in.
    distances: Vec<f64>,
    /// How far luck could move the median, summed over columns.
    play: f64,
    /// The narrowest spread that the clean rows could have, summed over columns.
    finest: f64,
}

impl Summary {
    fn is_settled(&self) -> bool {
        let (low, high) = plausible_medians(self.distances.len());
        self.play / HARMLESS_FACTOR <= self.finest
            && self.distances[high] / HARMLESS_FACTOR <= self.distances[low]
    }
}

/// The lowest and highest rank in a sample at which the median of all rows may lie.
fn plausible_medians(size: usize) -> (usize, usize) {
    let low = (size as f64 / 2.0 - LUCK * (size as f64).sqrt()) as usize;
    (low, size - 1 - low)
}

fn summarise(exec: &Exec, rows: &dyn Rows, sample: &[usize]) -> Result<Summary> {
    let d = rows.shape().1;
    let width = (BLOCK_CELLS / sample.len()).max(1).next_multiple_of(LANES);
    let sorter = ColumnSorter::new(sample.len());
    let parts = exec.map(d.div_ceil(width), |block| {
        let cells = rows.gather(exec, sample, block * width..d.min((block + 1) * width))?;
        Ok::<_, Error>(InstructionSet::chosen().with_simd(Block(cells.view(), &sorter)))
    })?;
    let mut whole = Summary {
        centre: Vec::with_capacity(d),
        distances: vec![0.0; sample.len()],
        play: 0.0,
        finest: 0.0,
    };
    for part in parts {
        let part = part?;
        whole.centre.extend(part.centre);
        for (total, more) in whole.distances.iter_mut().zip(part.distances) {
            *total = total.hypot(more);
        }
        whole.play += part.play;
        whole.finest += part.finest;
    }
    whole.distances.sort_unstable_by(f64::total_cmp);
    Ok(whole)
}

struct Block<'a>(ArrayView2<'a, f64>, &'a ColumnSorter);

impl pulp::WithSimd for Block<'_> {
    type Output = Summary;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, simd: S) -> Summary {
        let (cells, sorter) = (self.0.as_standard_layout(), self.1);
        let (size, width) = cells.dim();
        let lines = cells
            .as_slice()
            .expect("standard layout")
            .chunks_exact(width);
        let (low, high) = plausible_medians(size);
        let (mut play, mut finest) = ([0.0; LANES], [0.0; LANES]);
        let mut centre = Vec::with_capacity(width + LANES);
        let mut storage = Tile::new(size);
        let tile = storage.lines();
        for first in (0..width).step_by(LANES) {
            for (line, row) in tile.iter_mut().zip(lines.clone()) {
                *line = line_at(row, first);
            }
            sorter.sort(simd, tile);
            centre.extend(tile[(size - 1) / 2]);
            let narrowest = narrowest_window(tile, low);
            for lane in 0..LANES {
                play[lane] += tile[high][lane] - tile[low][lane];
                finest[lane] += narrowest[lane];
            }
        }
        centre.truncate(width);
        let mut distances = Vec::with_capacity(size);
        for row in lines {
            distances.push(slice_distance(row, &centre));
        }
        Summary {
            centre,
            distances,
            play: play.iter().sum(),
            finest: finest.iter().sum(),
        }
    }
}

/// Per sorted column, the smallest non-zero difference across `ranks` ranks, or else zero.
/// Copies of one value are passed over because no frame can blur them.
#[inline(always)]
fn narrowest_window(sorted: &[Line], ranks: usize) -> Line {
    let mut narrowest = [f64::INFINITY; LANES];
    for (low, high) in sorted.iter().zip(&sorted[ranks..]) {
        for lane in 0..LANES {
            let gap = high[lane] - low[lane];
            let narrower = (gap > 0.0) & (gap < narrowest[lane]);
            narrowest[lane] = if narrower { gap } else { narrowest[lane] };
        }
    }
    narrowest.map(|gap| if gap.is_finite() { gap } else { 0.0 })
}

/// Most rows equal `centre`. Suits the gain to the typical other row, and then raises it until
/// none of them vanishes: a row that overflows is noticed, but one that underflows is not.
fn suit_the_minority(
    exec: &Exec,
    rows: &dyn Rows,
    centre: Array1<f64>,
    finite: &[bool],
    seed: u64,
) -> Result<Located> {
    let mut located = Located::new(centre, GAINS.1);
    let magnified = squared_norms(exec, rows, &located.frame)?;
    let mut unseen: Vec<_> = finite
        .iter()
        .zip(magnified)
        .map(|(&f, x)| f && x != 0.0)
        .collect();
    let mut gain = None;
    while unseen.contains(&true) {
        let sample = sample::uniform(&unseen, SAMPLE_SIZES.0, seed);
        let cells = rows.gather(exec, &sample, 0..rows.shape().1)?;
        let to_centre = |row| distance(row, located.frame.centre.view());
        let mut distances: Vec<_> = cells.rows().into_iter().map(to_centre).collect();
        distances.retain(|&x| x > 0.0);
        distances.sort_unstable_by(f64::total_cmp);
        let Some(nearest) = distances.first() else {
            break;
        };
        let typical = distances[distances.len() / 2];
        let raised = gain
            .unwrap_or(typical.recip())
            .max(2.0 * SHORTEST / nearest);
        gain = Some(raised);
        located = Located::new(located.frame.centre, raised);
        let norms = squared_norms(exec, rows, &located.frame)?;
        sample.iter().for_each(|&i| unseen[i] = false);
        for (unseen, squared) in unseen.iter_mut().zip(norms) {
            *unseen &= f64::from(squared) < SHORTEST * SHORTEST && raised < GAINS.1;
        }
    }
    Ok(Located::new(located.frame.centre, gain.unwrap_or(1.0)))
}

/// `|z|^2` for every row, in one pass.
pub fn squared_norms(exec: &Exec, rows: &dyn Rows, frame: &Frame) -> Result<Vec<f32>> {
    let none = Array2::zeros((0, rows.shape().1));
    Ok(rows.project(exec, frame, none.view())?.squared_norms)
}

#[cfg(test)]
mod tests {
    use ndarray::s;

    use super::*;
    use crate::estimators::testing::gaussian;
    use crate::rows::{Dense, Element};

    fn located<T: Element>(x: &Array2<T>, seed: u64) -> Located {
        let finite = vec![true; x.nrows()];
        locate(&Exec::serial(), &Dense::new(x.view()), &finite, seed).unwrap()
    }

    #[test]
    fn a_small_table_gets_its_exact_median_at_any_scale() {
        for scale in [1e-250, 1.0, 1e250] {
            let x = gaussian(41, 2500, 0) * scale;
            let found = located(&x, 0);
            for (column, centre) in x.columns().into_iter().zip(&found.frame.centre) {
                assert_eq!(column.iter().filter(|&x| x < centre).count(), 20);
            }
            assert!((found.gain * scale * 50.0 - 1.0).abs() < 0.05);
        }
    }

    #[test]
    fn an_unlucky_sample_does_not_capture_the_frame() {
        let attacks: [fn(f64) -> f64; 5] = [
            |_| 1e200,
            |x| x + 1e9,
            |x| x * 1e200,
            |x| x.abs() * 1e30,
            |x| x * 1e-30,
        ];
        for attack in attacks {
            let mut x = gaussian(1200, 4, 1);
            x.slice_mut(s![..580, ..]).mapv_inplace(attack);
            for seed in 0..20 {
                let found = located(&x, seed);
                assert!(found.frame.centre.iter().all(|c| c.abs() < 10.0));
                assert!((0.05..20.0).contains(&found.gain));
            }
        }
    }

    #[test]
    fn an_identical_majority_is_the_centre_and_no_other_row_vanishes() {
        let mut x = Array2::from_elem((5000, 3), 0.1);
        assert_eq!(located(&x, 0).frame.centre, x.row(0));
        assert_eq!(located(&x.mapv(|x| x as f32), 0).gain, 1.0);
        x.slice_mut(s![..1500, ..]).fill(1e200);
        x[[4000, 1]] = 1e100;
        let found = located(&x, 0);
        assert_eq!(found.frame.centre, x.row(4999));
        assert!(found.gain * 1e100 >= SHORTEST);
        let mut sparse = Array2::<f32>::zeros((5000, 3));
        sparse[[77, 0]] = 1e-30;
        assert!((located(&sparse, 0).gain * 1e-30 - 1.0).abs() < 1e-6);
    }
}
