//! The choice of instruction set, made at run time.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

#[cfg(target_arch = "x86_64")]
use pulp::x86::{V3, V4};
use pulp::{Scalar128b, Simd, WithSimd};

/// A loop that is compiled once per instruction set. `run`, and all that it calls, must be
/// `#[inline(always)]`: what is not inlined is compiled for the baseline.
pub trait Kernel {
    fn run<S: Vectors>(self, simd: S);
}

#[derive(Clone, Copy, Debug)]
pub enum InstructionSet {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(V4),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
}

impl InstructionSet {
    /// Those that this processor has, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let candidates = [
            Some(Self::Portable),
            #[cfg(target_arch = "x86_64")]
            V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::Neon),
        ];
        candidates.into_iter().flatten()
    }

    /// The one that `ROBUSTCORE_SIMD` names if the processor has it, and otherwise the fastest.
    #[inline(always)]
    pub fn chosen() -> Self {
        // Not a `OnceLock`, which a forked child could inherit half set.
        static PLACE: AtomicU8 = AtomicU8::new(u8::MAX);
        if PLACE.load(Relaxed) == u8::MAX {
            PLACE.store(Self::choose(), Relaxed);
        }
        let found = match PLACE.load(Relaxed) {
            #[cfg(target_arch = "x86_64")]
            1 => V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            2 => V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "aarch64")]
            1 => pulp::aarch64::Neon::try_new().map(Self::Neon),
            _ => None,
        };
        found.unwrap_or(Self::Portable)
    }

    /// A place among `available`.
    #[cold]
    fn choose() -> u8 {
        let wanted = std::env::var("ROBUSTCORE_SIMD").unwrap_or_default();
        let named = Self::available().position(|set| set.name() == wanted);
        named.unwrap_or(Self::available().count() - 1) as u8
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
        }
    }

    #[inline(always)]
    pub fn with_simd<Op: WithSimd>(self, op: Op) -> Op::Output {
        match self {
            Self::Portable => op.with_simd(Scalar128b),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => Simd::vectorize(simd, op),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => Simd::vectorize(simd, op),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => Simd::vectorize(simd, op),
        }
    }

    /// Runs `body`, which must be `#[inline(always)]`, compiled for these instructions.
    #[inline(always)]
    pub fn vectorised<T>(self, body: impl FnOnce() -> T) -> T {
        self.with_simd(body)
    }

    pub(in crate::rows) fn run(self, kernel: impl Kernel) {
        match self {
            Self::Portable => kernel.run(Scalar128b),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => Simd::vectorize(simd, Bound(kernel, simd)),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => Simd::vectorize(simd, Bound(kernel, simd)),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => Simd::vectorize(simd, Bound(kernel, simd)),
        }
    }
}

/// Carries the concrete instruction set past pulp's dispatch, which only knows `Simd`.
struct Bound<K, S>(K, S);

impl<K: Kernel, V: Vectors> WithSimd for Bound<K, V> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        self.0.run(self.1);
    }
}

/// What the kernels need beyond pulp's operations.
pub trait Vectors: Simd {
    /// Whether a fused multiply-add is one instruction, and not a call into libm.
    const FUSED: bool = true;
    /// A product keeps this many rows by `TILE_VECTORS` vectors of sums in registers, with room
    /// for its operands.
    const TILE_ROWS: usize = if Self::REGISTER_COUNT >= 32 { 8 } else { 6 };
    const TILE_VECTORS: usize = if Self::REGISTER_COUNT >= 32 { 3 } else { 2 };

    /// `a0 b0 a1 b1 ...`, across two vectors.
    #[inline(always)]
    fn zip_f32s(self, a: Self::f32s, b: Self::f32s) -> [Self::f32s; 2] {
        zip_lanes::<f32, _>(a, b)
    }

    #[inline(always)]
    fn zip_f64s(self, a: Self::f64s, b: Self::f64s) -> [Self::f64s; 2] {
        zip_lanes::<f64, _>(a, b)
    }
}

#[inline(always)]
fn zip_lanes<T: bytemuck::Pod, V: bytemuck::Pod>(a: V, b: V) -> [V; 2] {
    let (pair, mut zipped) = ([a, b], [a, b]);
    let from: &[T] = bytemuck::cast_slice(&pair);
    for (i, lane) in bytemuck::cast_slice_mut(&mut zipped).iter_mut().enumerate() {
        *lane = from[i / 2 + i % 2 * (from.len() / 2)];
    }
    zipped
}

impl Vectors for Scalar128b {
    const FUSED: bool = false;
    const TILE_ROWS: usize = 4;
    const TILE_VECTORS: usize = 2;
}

#[cfg(target_arch = "aarch64")]
impl Vectors for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use bytemuck::cast;

    use super::{V3, V4, Vectors};

    impl Vectors for V3 {
        #[inline(always)]
        fn zip_f32s(self, a: Self::f32s, b: Self::f32s) -> [Self::f32s; 2] {
            let low = self.avx._mm256_unpacklo_ps(cast(a), cast(b));
            let high = self.avx._mm256_unpackhi_ps(cast(a), cast(b));
            [
                cast(self.avx._mm256_permute2f128_ps::<0x20>(low, high)),
                cast(self.avx._mm256_permute2f128_ps::<0x31>(low, high)),
            ]
        }

        #[inline(always)]
        fn zip_f64s(self, a: Self::f64s, b: Self::f64s) -> [Self::f64s; 2] {
            let low = self.avx._mm256_unpacklo_pd(cast(a), cast(b));
            let high = self.avx._mm256_unpackhi_pd(cast(a), cast(b));
            [
                cast(self.avx._mm256_permute2f128_pd::<0x20>(low, high)),
                cast(self.avx._mm256_permute2f128_pd::<0x31>(low, high)),
            ]
        }
    }

    impl Vectors for V4 {
        #[inline(always)]
        fn zip_f32s(self, a: Self::f32s, b: Self::f32s) -> [Self::f32s; 2] {
            let low: [u32; 16] = [0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23];
            let high: [u32; 16] = [8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31];
            [
                cast(
                    self.avx512f
                        ._mm512_permutex2var_ps(cast(a), cast(low), cast(b)),
                ),
                cast(
                    self.avx512f
                        ._mm512_permutex2var_ps(cast(a), cast(high), cast(b)),
                ),
            ]
        }

        #[inline(always)]
        fn zip_f64s(self, a: Self::f64s, b: Self::f64s) -> [Self::f64s; 2] {
            let low: [u64; 8] = [0, 8, 1, 9, 2, 10, 3, 11];
            let high: [u64; 8] = [4, 12, 5, 13, 6, 14, 7, 15];
            [
                cast(
                    self.avx512f
                        ._mm512_permutex2var_pd(cast(a), cast(low), cast(b)),
                ),
                cast(
                    self.avx512f
                        ._mm512_permutex2var_pd(cast(a), cast(high), cast(b)),
                ),
            ]
        }
    }
}
