//! A column's distances from its median, counted on a logarithmic scale.

/// A rung is the exponent of a distance and the first bits of its mantissa.
const MANTISSA_BITS: u32 = 3;
const SHIFT: u32 = f64::MANTISSA_DIGITS - 1 - MANTISSA_BITS;
const RUNGS: usize = 1 << (63 - SHIFT);
/// Keeps the round distances of a discrete column off the edges between rungs.
const OFF_EDGE: f64 = 1.037;
/// The median comes from about this many rows, which place it within a tenth of a deviation,
const SAMPLE: usize = 255;
/// or from all rows if the sample holds fewer values than this.
const FEWEST_VALUES: usize = 16;

/// The rows that count, for all columns.
pub struct Voice {
    /// The weights, scaled so that a row with any weight has 1 on average.
    pub masses: Vec<f64>,
    /// Drawn in proportion to weight.
    sample: Vec<usize>,
}

impl Voice {
    pub fn new(n: usize, weights: Option<&[f64]>) -> Self {
        const GOLDEN: f64 = 0.618_033_988_749_895;
        let mut masses = weights.map_or_else(|| vec![1.0; n], <[f64]>::to_vec);
        let count = masses.iter().filter(|&&w| w > 0.0).count();
        let mean = masses.iter().sum::<f64>() / count as f64;
        masses.iter_mut().for_each(|w| *w /= mean);
        // One draw from each equal slice of the weight, at a place that follows no period.
        let (draws, mut sample, mut passed) = (count.min(SAMPLE), Vec::new(), 0.0);
        let place = |draw: usize| draw as f64 + ((draw + 1) as f64 * GOLDEN).fract();
        for (row, mass) in masses.iter().enumerate() {
            passed += mass * draws as f64 / count as f64;
            while place(sample.len()) < passed {
                sample.push(row);
            }
        }
        Self { masses, sample }
    }
}

/// Turns a column's cells into rungs.
#[derive(Clone, Copy, Default)]
pub struct Gauge {
    /// A median, and one of the cells. Zero if the column has no value.
    pub centre: f64,
    /// Near 1. It makes the rungs' edges follow the column's unit.
    phase: f64,
}

impl Gauge {
    /// Zero for the centre itself.
    #[inline(always)]
    pub fn rung(&self, x: f64) -> usize {
        (((x - self.centre) * self.phase).abs().to_bits() >> SHIFT) as usize % RUNGS
    }
}

/// The base-2 logarithm of a rung's distance, up to a constant and to a tenth.
pub fn level(rung: usize) -> f64 {
    rung as f64 / f64::from(1 << MANTISSA_BITS)
}

#[derive(Clone, Default)]
pub struct Ladder {
    pub gauge: Gauge,
    /// Each occupied rung and its mass, the farthest first. Cells at the centre are on none.
    pub rungs: Vec<(usize, f64)>,
    /// The mass of the cells on rungs, and of all finite cells.
    pub off_centre: f64,
    pub total: f64,
}

/// Builds one ladder after another in the same memory.
pub struct Builder {
    ladder: Ladder,
    values: Vec<f64>,
    /// By rung; all zero between two columns.
    masses: Box<[f64; RUNGS]>,
}

impl Builder {
    pub fn new() -> Self {
        Self {
            ladder: Ladder::default(),
            values: Vec::new(),
            masses: vec![0.0; RUNGS].try_into().expect("the length is RUNGS"),
        }
    }

    pub fn build(&mut self, column: &[f64], voice: &Voice) -> &Ladder {
        let gauge = self.gauge(column, voice);
        let (mut below_lowest, mut highest) = (RUNGS, 0);
        for (&x, &mass) in column.iter().zip(&voice.masses) {
            // No branch: missing cells come at random.
            let counts = x.is_finite();
            let rung = gauge.rung(x) * usize::from(counts);
            self.masses[rung] += mass * f64::from(u8::from(counts));
            (below_lowest, highest) = (below_lowest.min(rung.wrapping_sub(1)), highest.max(rung));
        }
        let ladder = &mut self.ladder;
        ladder.rungs.clear();
        for rung in (below_lowest + 1..highest + 1).rev() {
            let mass = std::mem::take(&mut self.masses[rung]);
            if mass > 0.0 {
                ladder.rungs.push((rung, mass));
            }
        }
        ladder.gauge = gauge;
        ladder.off_centre = ladder.rungs.iter().map(|&(_, mass)| mass).sum();
        ladder.total = ladder.off_centre + std::mem::take(&mut self.masses[0]);
        ladder
    }

    fn gauge(&mut self, column: &[f64], voice: &Voice) -> Gauge {
        let values = &mut self.values;
        values.clear();
        let sampled = voice.sample.iter().map(|&i| column[i]);
        values.extend(sampled.filter(|x| x.is_finite()));
        if values.len() < FEWEST_VALUES.min(voice.sample.len()) {
            let cells = column.iter().zip(&voice.masses);
            values.clear();
            values.extend(cells.filter_map(|(&x, &w)| (w > 0.0 && x.is_finite()).then_some(x)));
        }
        if values.is_empty() {
            return Gauge::default();
        }
        let middle = (values.len() - 1) / 2;
        let centre = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
        let distances = values.iter().map(|x| (x - centre).abs());
        let unit = distances.fold(0.0, |most: f64, x| if x > most { x } else { most });
        let fraction = unit.to_bits() & ((1 << (f64::MANTISSA_DIGITS - 1)) - 1);
        let phase = OFF_EDGE / f64::from_bits(fraction | 1f64.to_bits());
        Gauge { centre, phase }
    }
}
