//! Block Lanczos with full reorthogonalisation and thick restarts.

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, Axis, s};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::dense::{add_product, matmul, orthonormalise_rows, symmetric_eigen};
use crate::error::{Error, Result};
use crate::exec::Exec;
use crate::memory::Reserve;
use crate::rows::output;

/// An eigenvalue below this share of the largest is held to the accuracy of one at that share,
/// because the operator's own rounding is relative to the largest.
const SMALLEST_SHARE: f64 = 1e-3;
/// The basis holds this many blocks beyond the wanted vectors before a restart,
const SPARE_BLOCKS: usize = 6;
/// and at least this many vectors.
const SPARE_VECTORS: usize = 32;
/// A vector that keeps less of its length than this in a projection has lost digits to it.
const SAFE_SHRINKAGE: f64 = 0.5;
/// A vector that keeps less than this is nothing but rounding.
const DEPENDENT: f64 = 1e-14;
/// Long vectors that are only measured are formed this many columns at a time.
const CACHED_COLUMNS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// How many eigenpairs; at most `dim` come back.
    pub k: usize,
    /// Vectors per pass. An eigenvalue that is repeated more often than this may be undercounted.
    pub block: usize,
    /// The residual to reach, relative to each eigenvalue (see `SMALLEST_SHARE`).
    pub tolerance: f64,
    /// The most calls of the operator.
    pub max_passes: usize,
    pub seed: u64,
}

impl Request {
    /// Whether each residual is small enough for the eigenvalue in its place.
    pub fn is_met(&self, values: &Array1<f64>, residuals: &Array1<f64>) -> bool {
        let floor = SMALLEST_SHARE * values.fold(0.0, |largest: f64, x| largest.max(x.abs()));
        let mut pairs = values.iter().zip(residuals);
        pairs.all(|(value, &residual)| residual <= self.tolerance * value.abs().max(floor))
    }
}

#[derive(Clone, Debug)]
pub struct Eigenpairs {
    /// In descending order. Each approaches its eigenvalue from below.
    pub values: Array1<f64>,
    /// `k x dim`, orthonormal.
    pub vectors: Array2<f64>,
    /// `|A v - value v|`, up to the rounding of the operator.
    pub residuals: Array1<f64>,
    pub converged: bool,
}

/// Maps the rows of a `b x dim` block to their images under a symmetric matrix.
pub type Operator<'a> = dyn FnMut(ArrayView2<f64>) -> Result<Array2<f64>> + 'a;

/// The largest eigenpairs of `operator`, or the best estimates when the passes run out.
///
/// The rows of `start` begin the first block, which widens to hold them, and random vectors fill
/// the rest. A start that is already an eigenvector is believed, even if a larger one exists.
pub fn top_eigenpairs(
    exec: &Exec,
    operator: &mut Operator,
    dim: usize,
    request: &Request,
    start: Option<ArrayView2<f64>>,
) -> Result<Eigenpairs> {
    let k = request.k.min(dim);
    if k == 0 {
        return Ok(Eigenpairs {
            values: Array1::zeros(0),
            vectors: Array2::zeros((0, dim)),
            residuals: Array1::zeros(0),
            converged: true,
        });
    }
    let given = start.map_or(0, |start| start.nrows().min(dim));
    let enough_to_finish = k.div_ceil(request.max_passes.max(1));
    let width = request.block.max(given).max(enough_to_finish).min(dim);
    let spare = (SPARE_BLOCKS * width).max(SPARE_VECTORS).max(k);
    // A step holds a few blocks, and a restart copies the vectors that it keeps.
    let _room = Reserve::of::<f64>((3 * width + k + spare / 3).saturating_mul(dim))?;
    let mut basis = Basis::new(dim, (k + spare).min(dim), request.seed)?;

    let mut block = Array2::zeros((width, dim));
    if let Some(start) = start {
        block
            .slice_mut(s![..given, ..])
            .assign(&start.slice(s![..given, ..]));
    }
    basis.orthonormalise(&mut block)?;

    let mut passes = 0;
    loop {
        exec.check()?;
        let image = operator(block.view())?;
        passes += 1;
        let remainder = basis.extend(block.view(), image)?;
        let ritz = if basis.len >= k {
            Some(basis.ritz()?)
        } else {
            None
        };
        if let Some((values, rotation)) = &ritz {
            let rotation = rotation.slice(s![..k, ..]);
            let residuals = basis.residuals(rotation, remainder.view());
            let converged = basis.len == dim || request.is_met(values, &residuals);
            if converged || passes >= request.max_passes {
                return Ok(Eigenpairs {
                    values: values.slice(s![..k]).to_owned(),
                    vectors: matmul(rotation, basis.vectors()),
                    residuals,
                    converged,
                });
            }
        }
        block = basis.next_block(remainder)?;
        if let Some((values, rotation)) = ritz
            && basis.len + block.nrows() > basis.capacity()
        {
            basis.restart(&values, &rotation, k + spare / 3);
        }
    }
}

/// Orthonormal vectors, and the operator as they see it.
struct Basis {
    storage: Array2<f64>,
    /// Only its lower triangle is kept up.
    projected: Array2<f64>,
    len: usize,
    rng: Xoshiro256PlusPlus,
}

impl Basis {
    fn new(dim: usize, capacity: usize, seed: u64) -> Result<Self> {
        Ok(Self {
            storage: output::zeros((capacity, dim))?,
            projected: output::zeros((capacity, capacity))?,
            len: 0,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
        })
    }

    fn capacity(&self) -> usize {
        self.storage.nrows()
    }

    fn vectors(&self) -> ArrayView2<'_, f64> {
        self.storage.slice(s![..self.len, ..])
    }

    /// Adds `block`, and returns the part of its image that lies outside the basis.
    fn extend(&mut self, block: ArrayView2<f64>, mut image: Array2<f64>) -> Result<Array2<f64>> {
        if !image.iter().all(|x| x.is_finite()) {
            return Err(Error::Numerical("a matrix product overflowed".into()));
        }
        let new = self.len..self.len + block.nrows();
        self.storage.slice_mut(s![new.clone(), ..]).assign(&block);
        self.len = new.end;
        let overlaps = self.project_out(&mut image);
        self.projected
            .slice_mut(s![new, ..self.len])
            .assign(&overlaps);
        Ok(image)
    }

    /// Estimates of the eigenvalues, and of the eigenvectors in this basis.
    fn ritz(&self) -> Result<(Array1<f64>, Array2<f64>)> {
        symmetric_eigen(self.projected.slice(s![..self.len, ..self.len]))
    }

    /// Only the newest block has an image that leaves the basis, so it alone makes residuals.
    fn residuals(&self, rotation: ArrayView2<f64>, remainder: ArrayView2<f64>) -> Array1<f64> {
        let newest = rotation.slice(s![.., self.len - remainder.nrows()..]);
        let mut lengths = Array1::zeros(rotation.nrows());
        for part in remainder.axis_chunks_iter(Axis(1), CACHED_COLUMNS) {
            let parts = matmul(newest, part).map_axis_mut(Axis(1), |mut line| normalise(&mut line));
            lengths.zip_mut_with(&parts, |length: &mut f64, &part| {
                *length = length.hypot(part)
            });
        }
        lengths
    }

    fn next_block(&mut self, mut remainder: Array2<f64>) -> Result<Array2<f64>> {
        let dim = self.storage.ncols();
        if remainder.nrows() > dim - self.len {
            // The last block spans all that is left, whatever it starts from.
            remainder = Array2::zeros((dim - self.len, dim));
        }
        self.orthonormalise(&mut remainder)?;
        Ok(remainder)
    }

    /// Keeps only the best `keep` estimates.
    fn restart(&mut self, values: &Array1<f64>, rotation: &Array2<f64>, keep: usize) {
        let best = matmul(rotation.slice(s![..keep, ..]), self.vectors());
        self.storage.slice_mut(s![..keep, ..]).assign(&best);
        self.projected.fill(0.0);
        self.projected
            .diag_mut()
            .slice_mut(s![..keep])
            .assign(&values.slice(s![..keep]));
        self.len = keep;
    }

    /// Removes the basis from each row of `block`, and returns how much of each vector it held.
    fn project_out(&self, block: &mut Array2<f64>) -> Array2<f64> {
        let overlaps = matmul(block.view(), self.vectors().t());
        add_product(block.view_mut(), -1.0, overlaps.view(), self.vectors());
        overlaps
    }

    /// Makes `block` orthonormal and orthogonal to the basis. Random vectors replace dependent ones.
    fn orthonormalise(&mut self, block: &mut Array2<f64>) -> Result<()> {
        for mut line in block.rows_mut() {
            if normalise(&mut line) == 0.0 {
                self.randomise(line);
            }
        }
        loop {
            self.project_out(block);
            let lengths = orthonormalise_rows(block.view_mut())?;
            if lengths.iter().any(|length| length.is_nan()) {
                return Err(Error::Numerical("a basis is not finite".into()));
            }
            if lengths.iter().all(|&length| length > SAFE_SHRINKAGE) {
                return Ok(());
            }
            for (line, length) in block.rows_mut().into_iter().zip(lengths) {
                if length < DEPENDENT {
                    self.randomise(line);
                }
            }
        }
    }

    fn randomise(&mut self, mut line: ArrayViewMut1<f64>) {
        line.map_inplace(|x| *x = self.rng.random::<f64>() - 0.5);
        normalise(&mut line);
    }
}

/// Scales `line` to unit length and returns its old length; zeros and 0 if it has no direction.
fn normalise(line: &mut ArrayViewMut1<f64>) -> f64 {
    let mut unit = 1.0;
    let mut squared = line.dot(line);
    if !(1e-200..1e200).contains(&squared) {
        unit = line.fold(0.0, |largest: f64, x| largest.max(x.abs()));
        *line /= unit;
        squared = line.dot(line);
    }
    if squared.is_nan() {
        line.fill(0.0);
        return 0.0;
    }
    *line *= squared.sqrt().recip();
    unit * squared.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solve(spectrum: &[f64], k: usize, block: usize, max_passes: usize) -> Eigenpairs {
        let diagonal = ndarray::aview1(spectrum);
        let request = Request {
            k,
            block,
            tolerance: 1e-9,
            max_passes,
            seed: 0,
        };
        let mut passes = 0;
        let mut operator = |v: ArrayView2<f64>| {
            passes += 1;
            Ok(&v * &diagonal)
        };
        let pairs = top_eigenpairs(
            &Exec::serial(),
            &mut operator,
            spectrum.len(),
            &request,
            None,
        )
        .unwrap();
        assert!(passes <= max_passes);
        let overlaps = matmul(pairs.vectors.view(), pairs.vectors.t()) - Array2::<f64>::eye(k);
        assert!(overlaps.iter().all(|x| x.abs() < 1e-12));
        for (i, v) in pairs.vectors.rows().into_iter().enumerate() {
            let residual = normalise(&mut (&v * &diagonal - &v * pairs.values[i]).view_mut());
            assert!((residual - pairs.residuals[i]).abs() <= 1e-12 * spectrum[0]);
        }
        pairs
    }

    #[test]
    fn finds_the_top_of_known_spectra() {
        let slope: Vec<_> = (0..300).map(|i| 2.0 - i as f64 / 300.0).collect();
        let scaled = |factor: f64| slope.iter().map(|x| x * factor).collect();
        let low_rank = [vec![5.0, 5.0, 1.0], vec![0.0; 90]].concat();
        for spectrum in [
            scaled(1.0),
            scaled(1e-250),
            scaled(1e250),
            low_rank,
            vec![0.0; 70],
            vec![1.0; 70],
            vec![3.0],
            vec![3.0, 1.0],
            slope[..11].to_vec(),
        ] {
            for (k, block) in [(1, 1), (1, 4), (5, 2), (8, 8)] {
                let pairs = solve(&spectrum, k.min(spectrum.len()), block, 1000);
                assert!(pairs.converged);
                for (found, expected) in pairs.values.iter().zip(&spectrum) {
                    assert!((found - expected).abs() <= 1e-9 * spectrum[0]);
                }
            }
        }
    }

    #[test]
    fn out_of_passes_gives_the_best_estimate() {
        let tight: Vec<_> = (0..500).map(|i| 1.0 - 1e-4 * i as f64).collect();
        for max_passes in [1, 2, 9] {
            let pairs = solve(&tight, 6, 2, max_passes);
            assert!(!pairs.converged);
            assert!((0.95..=1.0).contains(&pairs.values[0]));
        }
    }

    #[test]
    fn a_warm_start_at_the_answer_takes_one_pass() {
        let diagonal = Array1::linspace(2.0, 1.0, 200);
        let start = Array2::eye(200).slice_move(s![..3, ..]);
        let request = Request {
            k: 3,
            block: 3,
            tolerance: 1e-9,
            max_passes: 1,
            seed: 0,
        };
        let mut operator = |v: ArrayView2<f64>| Ok(&v * &diagonal);
        let pairs = top_eigenpairs(
            &Exec::serial(),
            &mut operator,
            200,
            &request,
            Some(start.view()),
        );
        assert!(pairs.unwrap().converged);
    }
}
