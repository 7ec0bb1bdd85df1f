//! The types of cell that can be read in place.

use half::{bf16, f16};

/// A real number as an array stores it.
pub trait Element: Copy + Send + Sync + 'static {
    /// Whether single precision is all that sums of this type deserve.
    const SINGLE: bool = false;

    fn to_f64(self) -> f64;
}

macro_rules! double_precision_elements {
    ($($type:ty),*) => {$(
        impl Element for $type {
            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

double_precision_elements!(f64, u8, i8, u16, i16, u32, i32, u64, i64);

impl Element for f32 {
    const SINGLE: bool = true;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Element for f16 {
    const SINGLE: bool = true;

    /// Without branches, unlike `half`'s conversion, so that loops over it are vectorised.
    #[inline(always)]
    fn to_f64(self) -> f64 {
        /// 2^112, between the exponent biases of f32 and f16.
        const REBIAS: f32 = (1u128 << 112) as f32;
        let bits = u32::from(self.to_bits());
        let magnitude = (f32::from_bits((bits & 0x7fff) << 13) * REBIAS).to_bits();
        let not_finite = if bits & 0x7c00 == 0x7c00 {
            0x7f80_0000
        } else {
            0
        };
        f32::from_bits((bits & 0x8000) << 16 | magnitude | not_finite).into()
    }
}

impl Element for bf16 {
    const SINGLE: bool = true;

    #[inline(always)]
    fn to_f64(self) -> f64 {
        f32::from_bits(u32::from(self.to_bits()) << 16).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_half_converts_exactly() {
        for x in (0..=u16::MAX).map(f16::from_bits) {
            let (found, expected) = (Element::to_f64(x), x.to_f64_const());
            assert!(found.to_bits() == expected.to_bits() || (found.is_nan() && x.is_nan()));
        }
    }
}
