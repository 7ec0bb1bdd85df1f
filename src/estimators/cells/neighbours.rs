//! Fills the marked cells of each row from rows like it. The median would pull every row towards
//! the body by a different amount, and so blur a group until the search could not see it.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, Zip};

use super::sheet::{KEPT, Sheet};
use crate::error::Result;
use crate::estimators::prior::Prior;
use crate::estimators::sorting::LANES;
use crate::exec::Exec;
use crate::linalg::dense::matmul;

/// The rows that may lend their cells. A group of 5% nearly always has one among them.
const DONORS: usize = 64;
const DONOR_BITS: u32 = DONORS as u32 - 1;
/// So many of the nearest are asked, and a cell is the median of the first three values. That is
/// a value of the column, so flags and counts stay on their grid.
const NEAREST: usize = 6;
/// A column's unit is the distance from its centre that this share of the donors keep within,
const UNIT_SHARE: f64 = 0.8;
/// and no cell counts for more units than this.
const FARTHEST: f64 = 8.0;
/// A smaller share of marked cells blurs nothing.
const WORTH_FILLING: f64 = 0.01;
/// Cells in one task.
const TASK_CELLS: usize = 1 << 17;

struct Donors {
    rows: Vec<usize>,
    /// `d x k`, with NaN for a marked cell.
    cells: Array2<f64>,
    centres: Array1<f64>,
    gains: Array1<f64>,
    /// `k x d`, in units, and the squared length of each.
    places: Array2<f32>,
    norms: Array1<f32>,
}

pub fn fill_from_neighbours(
    exec: &Exec,
    sheet: &mut Sheet,
    prior: &Prior,
    seed: u64,
) -> Result<()> {
    let (d, n) = sheet.marks.dim();
    let marked = n * d - sheet.count(KEPT).iter().map(|&k| k as usize).sum::<usize>();
    if d < 2 || (marked as f64) < WORTH_FILLING * (n * d) as f64 {
        return Ok(());
    }
    let (donors, height) = (
        Donors::new(sheet, prior, seed),
        (TASK_CELLS / d.max(DONORS)).max(LANES),
    );
    let cells = sheet.cells.axis_chunks_iter_mut(Axis(1), height);
    let parts = cells.zip(sheet.marks.axis_chunks_iter(Axis(1), height));
    exec.for_each(parts, |part, (cells, marks)| {
        donors.lend(part * height, cells, marks)
    })
}

impl Donors {
    fn new(sheet: &Sheet, prior: &Prior, seed: u64) -> Self {
        let mut rows = prior.draw(DONORS, seed);
        rows.dedup();
        let mut cells = sheet.cells.select(Axis(1), &rows);
        let gains = Zip::from(cells.rows())
            .and(&sheet.centres)
            .map_collect(|column, centre| {
                gain(column.iter().map(|x| (x - centre).abs()).collect())
            });
        let places = in_units(cells.view(), &sheet.centres, &gains).reversed_axes();
        let unless_marked = |x: &mut f64, &mark: &u8| *x = if mark == KEPT { *x } else { f64::NAN };
        cells.zip_mut_with(&sheet.marks.select(Axis(1), &rows), unless_marked);
        Self {
            rows,
            cells: cells.as_standard_layout().into_owned(),
            centres: sheet.centres.clone(),
            gains,
            norms: places.pow2().sum_axis(Axis(1)),
            places,
        }
    }

    /// To the rows from `first` on, whose marked cells are at their column's centre.
    fn lend(&self, first: usize, mut cells: ArrayViewMut2<f64>, marks: ArrayView2<u8>) {
        let places = in_units(cells.view(), &self.centres, &self.gains);
        let kept = marks.fold_axis(Axis(0), 0.0, |count, &mark| count + f32::from(mark == KEPT));
        let nearest = self.nearest(first, &places, &(kept / marks.nrows() as f32));
        for ((j, i), _) in marks.indexed_iter().filter(|&(_, &mark)| mark != KEPT) {
            let keys = nearest
                .iter()
                .map(|keys| keys[i])
                .filter(|&key| key < f32::MAX);
            let values = keys.map(|key| self.cells[[j, (key.to_bits() & DONOR_BITS) as usize]]);
            let mut values = values.filter(|x| !x.is_nan());
            cells[[j, i]] = match [(); 3].map(|()| values.next()) {
                [Some(a), Some(b), Some(c)] => c.clamp(a.min(b), a.max(b)),
                [nearest, ..] => nearest.unwrap_or(self.centres[j]),
            };
        }
    }

    /// Each row's nearest donors in order, as distances whose last bits hold the donor's number.
    /// All rows are ranked side by side, which vectorises.
    fn nearest(
        &self,
        first: usize,
        places: &Array2<f32>,
        shares: &Array1<f32>,
    ) -> [Vec<f32>; NEAREST] {
        let products = matmul(self.places.view(), places.view());
        let mut nearest = [(); NEAREST].map(|()| vec![f32::MAX; shares.len()]);
        for (k, products) in products.rows().into_iter().enumerate() {
            let key = |share: &f32, product: &f32| {
                let distance = share * self.norms[k] - 2.0 * product;
                f32::from_bits(distance.to_bits() & !DONOR_BITS | k as u32)
            };
            let mut keys = Zip::from(shares).and(products).map_collect(key).to_vec();
            if let Some(own) = self.rows[k]
                .checked_sub(first)
                .and_then(|i| keys.get_mut(i))
            {
                *own = f32::MAX;
            }
            for ranked in &mut nearest {
                for (held, key) in ranked.iter_mut().zip(&mut keys) {
                    (*held, *key) = if *key < *held {
                        (*key, *held)
                    } else {
                        (*held, *key)
                    };
                }
            }
        }
        nearest
    }
}

fn gain(mut distances: Vec<f64>) -> f64 {
    distances.sort_unstable_by(f64::total_cmp);
    let rank = (UNIT_SHARE * distances.len() as f64) as usize;
    let unit = distances[rank..].iter().find(|x| x.is_normal());
    unit.map_or(0.0, |unit| unit.recip())
}

fn in_units(cells: ArrayView2<f64>, centres: &Array1<f64>, gains: &Array1<f64>) -> Array2<f32> {
    let mut places = Array2::zeros(cells.dim());
    for (j, mut places) in places.rows_mut().into_iter().enumerate() {
        let (half, gain) = (centres[j] / 2.0, gains[j]);
        places.zip_mut_with(&cells.row(j), |z, x| {
            *z = (2.0 * ((x / 2.0 - half) * gain)).clamp(-FARTHEST, FARTHEST) as f32;
        });
    }
    places
}
