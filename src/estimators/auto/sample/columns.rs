//! A robust centre and unit for each column, so that later passes neither overflow nor cancel.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, ArrayView2, s};

use super::super::constants::{APART, FINEST_UNIT, FIRST_ROWS, FOLDED_COLUMNS, UNIT_RATIO};
use crate::error::{Error, Result};
use crate::estimators::prior::Prior;
use crate::estimators::soft_flags;
use crate::estimators::sorting::{ColumnSorter, LANES, Line, Tile, line_at};
use crate::exec::Exec;
use crate::rows::{Frame, InstructionSet, Rows, output};

/// Gathered at a time, to stay in the cache.
const BLOCK_CELLS: usize = 1 << 15;
/// A sample of `m` rows misplaces the median by more than this times `sqrt(m)` ranks with a
/// chance of 5e-6 (4.4 standard deviations).
const LUCK: f64 = 2.2;
/// The quantiles of the columns' spreads that must be alike. Many pixels are nearly constant.
const MOST_COLUMNS: (f64, f64) = (0.2, 0.95);
/// A relative difference that single precision may have made.
const ROUNDING: f64 = 1e-6;

pub struct Columns {
    /// A typical row has a length of about 1 in it.
    pub frame: Frame,
    /// Whether the columns share a unit, and a usual column's spread in the frame.
    pub shared: bool,
    pub unit: f32,
    /// Whether any column has many equal cells.
    pub tied: bool,
    /// Constant but for one jump that nothing else in the table makes plausible. Ascending.
    pub jumping: Vec<usize>,
    /// Each with the distance between its two values.
    pub soft_flags: Vec<(usize, f64)>,
}

/// What a column's cells are like, besides their centre and spread.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Kind {
    Smooth,
    /// Many are equal, but not most.
    Coarse,
    /// Most are equal, as in counts or zero-inflated amounts.
    Tied,
    /// Most are equal, and the others are nearly equal too: a flag, or a fault.
    TwoValued,
    /// Searched as a flag, with each cell at the nearer of its two values.
    SoftFlag,
}

/// `sample` are the rows that the search will see.
pub fn describe(
    exec: &Exec,
    rows: &dyn Rows,
    prior: &Prior,
    sample: &[usize],
    seed: u64,
) -> Result<Columns> {
    let d = rows.shape().1;
    let first = prior.draw(
        (prior.count / 8).clamp(FIRST_ROWS.0, FIRST_ROWS.1) | 1,
        seed,
    );
    let reader = Reader {
        exec,
        rows,
        prior,
        sample: if d <= FOLDED_COLUMNS { sample } else { &[] },
        seed,
    };
    let (sorter, width) = (ColumnSorter::new(first.len()), block_width(first.len()));
    let (mut centres, mut spreads) = (vector(d)?, vector(d)?);
    let mut kinds = vec![Kind::Smooth; d];
    let block = |i: usize| reader.block(i * width..d.min((i + 1) * width), &first, &sorter);
    let (mut outcome, mut soft_flags) = (Ok(()), Vec::new());
    exec.fold(d.div_ceil(width), block, |i, block| match block {
        Ok(block) => {
            for (j, column) in (i * width..).zip(block) {
                (centres[j], spreads[j], kinds[j]) = (column.centre, column.spread, column.kind);
                soft_flags.extend((column.kind == Kind::SoftFlag).then_some((j, column.spread)));
            }
        }
        Err(error) => outcome = Err(error),
    })?;
    outcome.map(|()| Columns {
        soft_flags,
        ..choose_units(centres, spreads, &kinds, d > prior.count)
    })
}

fn vector(d: usize) -> Result<Array1<f64>> {
    Ok(output::zeros((1, d))?.index_axis_move(ndarray::Axis(0), 0))
}

fn block_width(rows: usize) -> usize {
    match BLOCK_CELLS / rows {
        0 => 1,
        width => width.next_multiple_of(LANES),
    }
}

/// Turns the spreads into gains: one for all columns if they are alike, or else one for each.
fn choose_units(
    centre: Array1<f64>,
    mut spreads: Array1<f64>,
    kinds: &[Kind],
    wide: bool,
) -> Columns {
    let ranked = |spreads: &Array1<f64>, wanted: &dyn Fn(Kind) -> bool| {
        let all = spreads.iter().zip(kinds);
        let all = all.filter(|&(&x, &kind)| x > 0.0 && wanted(kind));
        let stride = all.clone().count().div_ceil(FOLDED_COLUMNS).max(1);
        let mut some: Vec<_> = all.step_by(stride).map(|(&x, _)| x).collect();
        some.sort_unstable_by(f64::total_cmp);
        some
    };
    // Whoever writes one value into a constant column could else choose its unit. With more
    // columns than rows, as in gradients, the same goes for any column that is mostly constant.
    let vouches = |kind| kind < Kind::Tied || (kind == Kind::Tied && !wide);
    let vouched = ranked(&spreads, &vouches);
    let yardstick = vouched.last().map(|most| most * (most / vouched[0]));
    let mut jumping = Vec::new();
    for j in (0..kinds.len()).filter(|&j| !vouches(kinds[j])) {
        let alone = if centre[j] == 0.0 { APART.powi(3) } else { 0.0 };
        let plausible = yardstick.unwrap_or(alone).max(centre[j].abs()).max(1.0);
        // A set point gives the column a scale of its own, which a column of zeros lacks.
        let set_point = kinds[j] == Kind::TwoValued && centre[j] != 0.0;
        if spreads[j] > if set_point { APART.sqrt() } else { APART } * plausible {
            spreads[j] = 0.0;
            jumping.push(j);
        }
    }

    let tied = (0..kinds.len()).any(|j| kinds[j] != Kind::Smooth && spreads[j] > 0.0);
    let all = if wide && !vouched.is_empty() {
        vouched
    } else {
        ranked(&spreads, &|_| true)
    };
    let at = |share: f64| {
        all.get((share * all.len() as f64 - ROUNDING) as usize)
            .map_or(1.0, |&x| x)
    };
    let (usual, widest) = (at(0.5), at(1.0));
    let jumps = ranked(&spreads, &|kind| kind != Kind::Smooth && !wide);
    let alike = (at(MOST_COLUMNS.1).max(jumps.last().map_or(0.0, |&x| x)) <= UNIT_RATIO.0 * usual
        && (widest / usual).max(usual / at(MOST_COLUMNS.0)) <= UNIT_RATIO.1)
        || (wide && yardstick.is_none());
    let length = (spreads.iter().filter(|&&x| x > 0.0).count().max(1) as f64).sqrt();
    let gain_for = |unit: f64| (unit.recip() / length).clamp(f64::MIN_POSITIVE, 1e300);
    for (spread, &kind) in spreads.iter_mut().zip(kinds) {
        *spread = gain_for(match (*spread > 0.0, alike) {
            (false, true) => usual,
            (false, false) => widest,
            (true, true) => usual.min(*spread / FINEST_UNIT),
            (true, false) if wide && kind >= Kind::Tied => spread.min(widest),
            (true, false) => *spread,
        });
    }
    Columns {
        frame: Frame {
            centre,
            gain: spreads,
        },
        shared: alike,
        unit: length.recip() as f32,
        tied,
        jumping,
        soft_flags: Vec::new(),
    }
}

#[derive(Clone, Copy)]
struct Column {
    /// The lower median or a mode beside it, so a cell of the data.
    centre: f64,
    /// The median distance from it of the cells that differ from it. Zero if there is none.
    spread: f64,
    kind: Kind,
    /// No luck in the sample could change either by orders of magnitude.
    settled: bool,
    /// Whether the cells that were seen lie within 0 and 1, and a quarter of them at one end.
    may_be_probabilities: bool,
}

struct Reader<'a> {
    exec: &'a Exec,
    rows: &'a dyn Rows,
    prior: &'a Prior<'a>,
    sample: &'a [usize],
    seed: u64,
}

impl Reader<'_> {
    /// A small sample may hold a corrupted majority, so it grows while that would matter.
    fn block(
        &self,
        columns: Range<usize>,
        drawn: &[usize],
        sorter: &ColumnSorter,
    ) -> Result<Vec<Column>> {
        let cells = self.rows.gather(self.exec, drawn, columns.clone())?;
        let mut found = InstructionSet::chosen().with_simd(Sort(cells.view(), sorter));
        let enough = if self.prior.even {
            self.prior.count
        } else {
            (8 * self.prior.count).max(BLOCK_CELLS)
        };
        if drawn.len() < enough && found.iter().any(|column| !column.settled) {
            let more = self.prior.draw(8 * drawn.len() + 1, self.seed);
            let (sorter, width) = (ColumnSorter::new(more.len()), block_width(more.len()));
            for (i, part) in found.chunks_mut(width).enumerate() {
                let start = columns.start + i * width;
                if part.iter().any(|column| !column.settled) {
                    part.copy_from_slice(&self.block(start..start + part.len(), &more, &sorter)?);
                }
            }
        } else if !self.sample.is_empty() {
            // Few rows may not show what a mostly constant column can hold.
            let unknown =
                |column: &Column| column.kind >= Kind::Tied || column.may_be_probabilities;
            for (i, part) in found.chunks_mut(LANES).enumerate() {
                let start = columns.start + i * LANES;
                if part.iter().any(unknown) {
                    let cells =
                        self.rows
                            .gather(self.exec, self.sample, start..start + part.len())?;
                    for (column, cells) in part.iter_mut().zip(cells.columns()) {
                        if unknown(column) {
                            column.look_again(cells, drawn.len() < self.sample.len());
                        }
                    }
                }
            }
        }
        Ok::<_, Error>(found)
    }
}

impl Column {
    fn look_again(&mut self, cells: ArrayView1<f64>, has_more_rows: bool) {
        if let Some([low, high]) = soft_flags::ends(cells.iter().map(|&x| (x, 1.0))) {
            let is_low = self.centre - low < high - self.centre;
            (self.centre, self.spread) = (if is_low { low } else { high }, high - low);
            self.kind = Kind::SoftFlag;
        } else if has_more_rows && self.kind >= Kind::Tied {
            self.recentre(cells);
            self.measure_slowly(cells);
        }
    }

    /// Moves the centre to the median, unless it is a mode among the half of the cells nearest that.
    fn recentre(&mut self, cells: ArrayView1<f64>) {
        let (mut cells, middle) = (cells.to_vec(), (cells.len() - 1) / 2);
        let median = *cells.select_nth_unstable_by(middle, f64::total_cmp).1;
        let count = |holds: &dyn Fn(f64) -> bool| cells.iter().filter(|&&x| holds(x)).count();
        let reach = (self.centre - median).abs();
        if reach > 0.0
            && (count(&|x| (x - median).abs() < reach) > middle
                || 4 * count(&|x| x == self.centre) < cells.len())
        {
            self.centre = median;
        }
    }

    /// For a column with ties, or with cells on many scales. Those past an empty stretch of
    /// orders of magnitude have no say.
    fn measure_slowly(&mut self, cells: ArrayView1<f64>) {
        // Beside cells of an ordinary size, much smaller differences are left over from rounding.
        let size = self.centre.abs().max(1.0);
        let ordinary = |x: &f64| (FINEST_UNIT * size..size / FINEST_UNIT).contains(x);
        let rounding = cells
            .iter()
            .map(|x| (x - self.centre).abs())
            .filter(ordinary)
            .fold(0.0, f64::max)
            .min(size)
            * ROUNDING;
        let (mut distances, mut above) = (Vec::new(), 0);
        for &x in cells
            .iter()
            .filter(|&&x| (x - self.centre).abs() > rounding)
        {
            distances.push((x - self.centre).abs().min(f64::MAX));
            above += usize::from(x > self.centre);
        }
        let (ties, one_sided) = (
            cells.len() - distances.len(),
            above == 0 || above == distances.len(),
        );
        let tied = 2 * ties > cells.len();
        distances.sort_unstable_by(f64::total_cmp);
        let from = (cells.len() / 2).saturating_sub(ties) + 1;
        let end = (from..distances.len()).find(|&i| distances[i] > APART * distances[i - 1]);
        distances.truncate(end.unwrap_or(distances.len()));
        let at = |values: &[f64], half_steps: usize| {
            values
                .get(values.len().saturating_sub(1) * half_steps / 2)
                .map_or(0.0, |&x| x)
        };
        let [least, median, most] = [0, 1, 2].map(|place| at(&distances, place));
        // Copies of a stuck value may outnumber the other cells that differ from the centre.
        distances.dedup();
        let usual = median.min(at(&distances, 1));
        self.spread = usual.max((FINEST_UNIT * most).min(APART * usual));
        self.kind = match tied {
            true if one_sided && most / 2.0 <= least * (1.0 - ROUNDING) => Kind::TwoValued,
            true => Kind::Tied,
            false if 4 * ties > cells.len() + 4 => Kind::Coarse,
            false => Kind::Smooth,
        };
    }
}

/// Describes columns from their cells, sixteen at a time.
struct Sort<'a>(ArrayView2<'a, f64>, &'a ColumnSorter);

impl pulp::WithSimd for Sort<'_> {
    type Output = Vec<Column>;

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, simd: S) -> Vec<Column> {
        let (cells, (size, width)) = (self.0.as_standard_layout(), self.0.dim());
        let rows = cells
            .as_slice()
            .expect("standard layout")
            .chunks_exact(width);
        let (middle, half) = ((size - 1) / 2, size / 2);
        let low = (size as f64 / 2.0 - LUCK * (size as f64).sqrt()).max(1.0) as usize;
        let mut found = Vec::with_capacity(width);
        let mut storage = Tile::new(size);
        let tile = storage.lines();
        for first in (0..width).step_by(LANES) {
            for (line, row) in tile.iter_mut().zip(rows.clone()) {
                *line = line_at(row, first);
            }
            self.1.sort(simd, tile);
            let centre = tile[middle];
            let deviation = |ranks: usize| {
                least(
                    0..size - ranks,
                    #[inline(always)]
                    |i, lane| {
                        larger(
                            centre[lane] - tile[i][lane],
                            tile[i + ranks][lane] - centre[lane],
                        )
                    },
                )
            };
            let (spread, reach) = (deviation(half), deviation(size.saturating_sub(low + 1)));
            // The least that the clean cells could spread. No frame can blur copies of one value.
            let trim = (size / 16).min(low.saturating_sub(1) / 2);
            let finest = least(
                0..size.saturating_sub(low),
                #[inline(always)]
                |i, lane| {
                    let varies = tile[i + low - trim][lane] > tile[i + trim][lane];
                    if varies {
                        tile[i + low][lane] - tile[i][lane]
                    } else {
                        f64::INFINITY
                    }
                },
            );
            // To the nearest value that a quarter of the cells share.
            let quarter = (size / 4).max(2);
            let to_mode = least(
                0..size.saturating_sub(quarter),
                #[inline(always)]
                |i, lane| {
                    if tile[i][lane] == tile[i + quarter][lane] {
                        (tile[i][lane] - centre[lane]).abs()
                    } else {
                        f64::INFINITY
                    }
                },
            );
            for lane in 0..LANES.min(width - first) {
                let mut column = Column {
                    centre: centre[lane],
                    spread: spread[lane],
                    kind: Kind::Smooth,
                    settled: reach[lane] * FINEST_UNIT <= finest[lane],
                    may_be_probabilities: tile[0][lane] >= 0.0
                        && tile[size - 1][lane] <= 1.0
                        && tile[size / 4][lane].min(1.0 - tile[size - 1 - size / 4][lane])
                            < soft_flags::END,
                };
                let range = tile[size - 1][lane] - tile[0][lane];
                if range == 0.0 {
                    column.kind = Kind::TwoValued;
                } else if range * FINEST_UNIT >= spread[lane]
                    || (size > 7 && to_mode[lane] <= spread[lane])
                {
                    // Ties are counted at the centre, which bad rows may have pushed off them.
                    let mut near = tile.iter().map(|line| line[lane]);
                    let mode = near.find(|x| {
                        to_mode[lane] <= spread[lane] && (x - centre[lane]).abs() == to_mode[lane]
                    });
                    column.centre = mode.unwrap_or(centre[lane]);
                    column.measure_slowly(cells.slice(s![.., first + lane]));
                }
                found.push(column);
            }
        }
        found
    }
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// Per lane, the least `value(i, lane)`.
#[inline(always)]
fn least(places: Range<usize>, value: impl Fn(usize, usize) -> f64) -> Line {
    let mut least = [f64::INFINITY; LANES];
    for i in places {
        for (lane, least) in least.iter_mut().enumerate() {
            let value = value(i, lane);
            *least = if value < *least { value } else { *least };
        }
    }
    least
}
