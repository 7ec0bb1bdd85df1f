//! Loops over one value per row, written so that they compile to the widest vectors at hand.

const LANES: usize = 16;

/// Runs `body`, which must be `#[inline(always)]`, with the processor's best instructions.
#[inline(always)]
pub fn vectorised<T>(body: impl FnOnce() -> T) -> T {
    crate::rows::InstructionSet::chosen().vectorised(body)
}

/// The sums of `terms(a[i], b[i])`, added in an order that no instruction set changes.
#[inline(always)]
pub fn sums<const N: usize>(
    a: &[f32],
    b: &[f32],
    terms: impl Fn(f32, f32) -> [f32; N],
) -> [f32; N] {
    vectorised(
        #[inline(always)]
        || {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
            let mut lanes = [[0.0; LANES]; N];
            for (a, b) in a.iter().zip(b) {
                for lane in 0..LANES {
                    let terms = terms(a[lane], b[lane]);
                    (0..N).for_each(|k| lanes[k][lane] += terms[k]);
                }
            }
            let mut totals = lanes.map(|mut lanes| {
                for width in [8, 4, 2, 1] {
                    (0..width).for_each(|lane| lanes[lane] += lanes[lane + width]);
                }
                lanes[0]
            });
            for (&a, &b) in a_rest.iter().zip(b_rest) {
                let terms = terms(a, b);
                (0..N).for_each(|k| totals[k] += terms[k]);
            }
            totals
        },
    )
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sums(a, b, |a, b| [a * b])[0]
}

/// `a[i] = change(a[i], b[i])`
#[inline(always)]
pub fn update(a: &mut [f32], b: &[f32], change: impl Fn(f32, f32) -> f32) {
    vectorised(
        #[inline(always)]
        || a.iter_mut().zip(b).for_each(|(a, &b)| *a = change(*a, b)),
    );
}

/// `a[i] = change(a[i])`
#[inline(always)]
pub fn change(a: &mut [f32], change: impl Fn(f32) -> f32) {
    vectorised(
        #[inline(always)]
        || a.iter_mut().for_each(|a| *a = change(*a)),
    );
}

/// `value(a[i], b[i])` for each `i`.
#[inline(always)]
pub fn map(a: &[f32], b: &[f32], value: impl Fn(f32, f32) -> f32) -> Vec<f32> {
    let mut values = a.to_vec();
    update(&mut values, b, value);
    values
}

/// One bit for each value: whether it is over `limit` and has weight.
pub fn above(values: &[f32], limit: f32, weights: &[f32]) -> Vec<u64> {
    let mut words = vec![0; values.len().div_ceil(64)];
    vectorised(
        #[inline(always)]
        || {
            for (word, (x, w)) in words
                .iter_mut()
                .zip(values.chunks(64).zip(weights.chunks(64)))
            {
                for (i, (&x, &w)) in x.iter().zip(w).enumerate() {
                    *word |= u64::from((x > limit) & (w > 0.0)) << i;
                }
            }
        },
    );
    words
}

/// The natural logarithm of a positive number, to five decimals. Unlike `f32::ln`, it vectorises,
/// and is the same on every platform.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    use std::f32::consts::{FRAC_1_SQRT_2, LN_2};
    let exponent = (x.to_bits() as i32).wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    exponent as f32 * LN_2 + t * (2.0 + t * t * (2.0 / 3.0 + t * t * 0.4))
}

/// One row of a row-major array.
pub fn row(array: &ndarray::Array2<f32>, i: usize) -> &[f32] {
    array.row(i).to_slice().expect("rows are contiguous")
}

pub fn row_mut(array: &mut ndarray::Array2<f32>, i: usize) -> &mut [f32] {
    array.row_mut(i).into_slice().expect("rows are contiguous")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_and_the_sums_agree_with_plain_ones() {
        for x in (-300..300).map(|i| 1.3f32.powi(i)) {
            assert!((ln(x) - x.ln()).abs() < 2e-5, "{x}");
        }
        let values: Vec<_> = (1..=37).map(|i| i as f32).collect();
        assert_eq!(sums(&values, &values, |a, b| [a, a * b]), [703.0, 17575.0]);
    }
}
