//! Small dense problems, on one thread. Every use of faer is here.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::qr::{col_pivoting, no_pivoting};
use faer::linalg::{evd, householder};
use faer::traits::ComplexField;
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, LinalgScalar, s};

use super::scratch;
use crate::error::{Error, Result};
use crate::memory::{self, Reserve};

/// Added to a scaled matrix's diagonal: far above rounding, and too small to cost a digit.
const SHIFT: f64 = 1.0 / 1024.0;

/// `a b`, in row-major order.
pub fn matmul<T: ComplexField + LinalgScalar>(a: ArrayView2<T>, b: ArrayView2<T>) -> Array2<T> {
    let mut product = Array2::zeros((a.nrows(), b.ncols()));
    add_product(product.view_mut(), T::one(), a, b);
    product
}

/// `sum += factor a b`
pub fn add_product<T: ComplexField + LinalgScalar>(
    mut sum: ArrayViewMut2<T>,
    factor: T,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
) {
    if scratch::prepare().is_err() {
        // The work will fail at its next check, and until then needs numbers that make sense.
        memory::declare_shortage();
        return general_mat_mul(factor, &a, &b, T::one(), &mut sum);
    }
    let (sum, a, b) = (as_faer_mut(sum), as_faer(a), as_faer(b));
    faer::linalg::matmul::matmul(sum, Accum::Add, a, b, factor, Par::Seq);
}

/// Replaces the rows by orthonormal ones that span them, by QR factorisation with pivoting.
/// Returns, in descending order, the length of what each new row adds to those before it.
///
/// There must be no more rows than columns.
pub fn orthonormalise_rows(mut block: ArrayViewMut2<f64>) -> Result<Array1<f64>> {
    let (count, dim) = block.dim();
    if block.iter().all(|&x| x == 0.0) {
        block.diag_mut().fill(1.0);
        return Ok(Array1::zeros(count));
    }
    scratch::prepare()?;
    let _room = Reserve::of::<f64>(2 * block.len())?;
    let size = no_pivoting::factor::recommended_block_size::<f64>(dim, count);
    let (mut factors, mut reflections) = (as_faer(block.t()).to_owned(), Mat::zeros(size, count));
    let (mut order, mut inverse) = (vec![0_usize; count], vec![0; count]);
    let tuning = Default::default();
    let to_factor =
        col_pivoting::factor::qr_in_place_scratch::<usize, f64>(dim, count, size, Par::Seq, tuning);
    let to_apply = householder::apply_block_householder_sequence_on_the_left_in_place_scratch::<f64>(
        dim, size, count,
    );
    let mut buffer = MemBuffer::new(to_factor.or(to_apply));
    col_pivoting::factor::qr_in_place(
        factors.as_mut(),
        reflections.as_mut(),
        &mut order,
        &mut inverse,
        Par::Seq,
        MemStack::new(&mut buffer),
        tuning,
    );
    block.fill(0.0);
    block.diag_mut().fill(1.0);
    householder::apply_block_householder_sequence_on_the_left_in_place_with_conj(
        factors.as_ref(),
        reflections.as_ref(),
        Conj::No,
        as_faer_mut(block.reversed_axes()),
        Par::Seq,
        MemStack::new(&mut buffer),
    );
    Ok(Array1::from_shape_fn(count, |i| factors[(i, i)].abs()))
}

/// Eigenvalues in descending order, and unit eigenvectors as rows. Reads the lower triangle.
pub fn symmetric_eigen(matrix: ArrayView2<f64>) -> Result<(Array1<f64>, Array2<f64>)> {
    let n = matrix.nrows();
    // Three matrices here, and about as many in faer's workspace.
    let _room = Reserve::of::<f64>(8 * n * n)?;
    let mut vectors = Mat::identity(n, n);
    let values = eigenvalues(matrix, Some(vectors.as_mut()))?;
    Ok((
        values,
        Array2::from_shape_fn((n, n), |(i, j)| vectors[(j, n - 1 - i)]),
    ))
}

/// At a third of the cost.
pub fn largest_eigenvalue(matrix: ArrayView2<f64>) -> Result<f64> {
    let _room = Reserve::of::<f64>(4 * matrix.len())?;
    Ok(eigenvalues(matrix, None)?[0])
}

/// In descending order. The vectors are columns, in ascending order.
fn eigenvalues(matrix: ArrayView2<f64>, vectors: Option<MatMut<f64>>) -> Result<Array1<f64>> {
    let n = matrix.nrows();
    if !matrix.iter().all(|x| x.is_finite()) {
        return Err(Error::Numerical("a matrix is not finite".into()));
    }
    let largest = matrix.fold(0.0, |largest: f64, x| largest.max(x.abs()));
    if largest == 0.0 {
        return Ok(Array1::zeros(n));
    }
    scratch::prepare()?;
    // Many eigenvalues at zero can stall the iteration, whose test of convergence is relative.
    let scaled = Mat::from_fn(n, n, |i, j| {
        matrix[[i, j]] / largest + f64::from(i == j) * SHIFT
    });
    let wanted = match vectors {
        Some(_) => evd::ComputeEigenvectors::Yes,
        None => evd::ComputeEigenvectors::No,
    };
    let (mut values, tuning) = (faer::diag::Diag::zeros(n), Default::default());
    let scratch = evd::self_adjoint_evd_scratch::<f64>(n, wanted, Par::Seq, tuning);
    evd::self_adjoint_evd(
        scaled.as_ref(),
        values.as_mut(),
        vectors,
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(scratch)),
        tuning,
    )
    .map_err(|_| Error::Numerical("the eigenvalues did not converge".into()))?;
    Ok(Array1::from_shape_fn(n, |i| {
        (values[n - 1 - i] - SHIFT) * largest
    }))
}

/// Whether every eigenvalue of a symmetric matrix is below `bound`, by one Cholesky factorisation.
pub fn is_below(mut matrix: Array2<f32>, bound: f32) -> Result<bool> {
    scratch::prepare()?;
    matrix.mapv_inplace(|x| -x);
    matrix.diag_mut().mapv_inplace(|x| x + bound);
    let tuning = Default::default();
    let room = llt::factor::cholesky_in_place_scratch::<f32>(matrix.nrows(), Par::Seq, tuning);
    let factored = llt::factor::cholesky_in_place(
        as_faer_mut(matrix.view_mut().reversed_axes()),
        Default::default(),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(room)),
        tuning,
    );
    Ok(factored.is_ok())
}

/// `n x rank` coordinates whose inner products are `gram`, by pivoted Cholesky factorisation.
///
/// Each row is resolved relative to its own length, so a huge row does not blur the others.
/// A row whose diagonal entry is not finite and positive gets zeros.
pub fn gram_factor(gram: ArrayView2<f64>) -> Array2<f64> {
    let n = gram.nrows();
    let usable = |x: f64| x.is_finite() && x > 0.0;
    let lengths = gram.diag().mapv(|x| if usable(x) { x } else { 0.0 });
    let rounding = 4.0 * n as f64 * f64::EPSILON;
    let mut unexplained = lengths.clone();
    let mut factor = Array2::zeros((n, n));
    for rank in 0..n {
        let open: Vec<_> = (0..n)
            .filter(|&i| unexplained[i] > rounding * lengths[i])
            .collect();
        let share = |i: usize| unexplained[i] / lengths[i];
        let Some(&pivot) = open.iter().max_by(|&&i, &&j| share(i).total_cmp(&share(j))) else {
            return factor.slice(s![.., ..rank]).to_owned();
        };
        let height = unexplained[pivot].sqrt();
        for &i in &open {
            let known = factor
                .slice(s![i, ..rank])
                .dot(&factor.slice(s![pivot, ..rank]));
            // Rounding in `gram` must not make a row longer than it is.
            let room = unexplained[i].sqrt();
            let coordinate = ((gram[[pivot, i]] - known) / height).clamp(-room, room);
            factor[[i, rank]] = coordinate;
            unexplained[i] -= coordinate * coordinate;
        }
        unexplained[pivot] = 0.0;
    }
    factor
}

fn as_faer<'a, T>(view: ArrayView2<'a, T>) -> MatRef<'a, T> {
    let ((rows, columns), strides) = (view.dim(), view.strides());
    // SAFETY: the same cells as `view`, for the same lifetime.
    unsafe { MatRef::from_raw_parts(view.as_ptr(), rows, columns, strides[0], strides[1]) }
}

fn as_faer_mut<'a, T>(mut view: ArrayViewMut2<'a, T>) -> MatMut<'a, T> {
    let ((rows, columns), down, across) = (view.dim(), view.strides()[0], view.strides()[1]);
    // SAFETY: the same cells as `view`, whose exclusive borrow this takes over.
    unsafe { MatMut::from_raw_parts_mut(view.as_mut_ptr(), rows, columns, down, across) }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn eigenpairs_descend_and_are_rows() {
        let (values, vectors) = symmetric_eigen(array![[5.0, 2.0], [2.0, 2.0]].view()).unwrap();
        assert!((values[0] - 6.0).abs() < 1e-14 && (values[1] - 1.0).abs() < 1e-14);
        assert!((vectors[[0, 0]] / vectors[[0, 1]] - 2.0).abs() < 1e-14);
    }

    #[test]
    fn dependent_rows_are_completed_and_come_last() {
        let mut rows = array![[3.0, 4.0, 0.0], [0.0, 0.0, 0.0], [6.0, 8.0, 0.0]];
        let lengths = orthonormalise_rows(rows.view_mut()).unwrap();
        assert!(
            (lengths - array![10.0, 0.0, 0.0])
                .iter()
                .all(|x| x.abs() < 1e-14)
        );
        assert!((rows[[0, 0]].abs() - 0.6).abs() < 1e-15);
        let misfit = matmul(rows.view(), rows.t()) - Array2::<f64>::eye(3);
        assert!(misfit.iter().all(|x| x.abs() < 1e-15));
    }

    #[test]
    fn the_factor_of_a_gram_matrix_has_its_rank_and_inner_products() {
        let mut rows =
            Array2::from_shape_fn((9, 4), |(i, j)| ((i * i + 1) as f64 * (j + 1) as f64).sin());
        rows.row_mut(2).mapv_inplace(|x| x * 1e40);
        rows.row_mut(5).fill(0.0);
        let gram = matmul(rows.view(), rows.t());
        let factor = gram_factor(gram.view());
        assert_eq!(factor.dim(), (9, 4));
        for ((i, j), product) in matmul(factor.view(), factor.t()).indexed_iter() {
            assert!((product - gram[[i, j]]).abs() <= 1e-13 * (gram[[i, i]] * gram[[j, j]]).sqrt());
        }
    }
}
