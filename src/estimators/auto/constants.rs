//! The tuned constants of the default estimator, each with its origin. *Cost* marks a trade of
//! time for accuracy, and *precision* a limit of single precision. The rule's weights are in
//! `fitted.rs`, and `measure/list.rs` has the ranges on which they were fitted.

use std::ops::RangeInclusive;

// Columns and units

/// The rows that first place each column. Cost; more are drawn while luck could matter.
pub const FIRST_ROWS: (usize, usize) = (31, 63);
/// Cells this many times farther out than the last are on another scale: no natural tail skips
/// three orders of magnitude.
pub const APART: f64 = 1e3;
/// The least spread that counts, as a share of a column's range. Precision.
pub const FINEST_UNIT: f64 = 1e-4;
/// Columns share a unit if most spreads are within the first factor of the usual one, and all
/// within the second. Embeddings and pixels pass; tables of mixed measurements do not.
pub const UNIT_RATIO: (f64, f64) = (5.0, 100.0);
/// No natural jump, such as a rare flag's, counts for more deviations than this: the flag is then
/// as unusual as a Gaussian cell that occurs once in a sample.
pub const LARGEST_STEP: f32 = 4.0;
/// A row this many times the usual length goes at once. Precision: its fourth power must be finite.
pub const GROSS: f32 = 1e5;

pub struct LongTail {
    /// A column leaves a shared unit if its deviation is `wider` times what this share keep within,
    pub most_columns: f32,
    pub wider: f32,
    /// and its kurtosis less its squared skewness less 1 is above this: 0 in two clumps, 2 in a
    /// Gaussian and 4 in an exponential law.
    pub excess: f64,
}

pub const LONG_TAIL: LongTail = LongTail {
    most_columns: 0.75,
    wider: 3.0,
    excess: 4.0,
};

// Quiet tables

pub struct Quiet {
    /// The largest table that gets the cheap look, and the shorter of its sides. Cost.
    pub rows: usize,
    pub cells: usize,
    pub rank: usize,
    /// Fewer rows show no shape.
    pub fewest_rows: usize,
    /// The skewness that is allowed beyond chance, and the margin on the largest of many Gaussian values.
    pub skew: f64,
    pub past_the_largest: f64,
    /// The most kurtosis, over a Gaussian's, that the columns of a wide table are excused.
    pub tails: f64,
    /// Round noise passes the Marchenko-Pastur edge by so many Tracy-Widom units once in twenty.
    pub past_the_edge: f64,
    /// Beneath its last `m` cells, a tail must grow by about `exp(spacing / m)` to show `DIP_NATS`.
    pub spacing: f64,
}

pub const QUIET: Quiet = Quiet {
    rows: 8192,
    cells: 1 << 18,
    rank: 128,
    fewest_rows: 16,
    skew: 0.3,
    past_the_largest: 1.5,
    tails: 1.25,
    past_the_edge: 1.0,
    spacing: 7.0,
};

// The sample

/// Its least and most rows. A group of 1% has `FEW_ROWS` in the least.
pub const SAMPLE_ROWS: (usize, usize) = (2048, 8192);
/// Between those it has this many rows for each column, which places a direction to 4 degrees,
pub const ROWS_PER_COLUMN: usize = 200;
/// within this many cells. Cost: they fit in the second-level cache.
pub const SAMPLE_CELLS: usize = 1 << 20;
/// More columns are folded into so many, which keeps a squared distance to `sqrt(2 / 2048)`, 3%.
pub const FOLDED_COLUMNS: usize = 2048;

// The subspace

/// Its dimension. Cost: one vector of the widest instruction set.
pub const DIRECTIONS: usize = 16;
/// With fewer rows for each direction, any of them can be made to stand apart.
pub const ROWS_PER_DIRECTION: f32 = 4.0;
/// In choosing it, no row counts as longer than this many median squared lengths, so that a few
/// far rows do not fill it (a winsorised covariance).
pub const LONGEST_ROW: f32 = 2.0;

// Proposals

/// The rows about which crowds are sought. A crowd of 3% of the table is sure to hold one.
pub const PROBES: usize = 32;
/// The lines that each search proposes, and the groups that one look measures. Cost.
pub const LEADS: usize = 3;
pub const CANDIDATES: usize = 8;
/// Directions with this cosine, or groups with this overlap, are one proposal. Cost.
pub const SAME: f32 = 0.9;
/// Projection pursuit clips at this many deviations, which a Gaussian sample hardly reaches.
pub const CLIP: f32 = 4.0;
/// A valley's width is the stretch that holds this share of the group on each side of the cut.
pub const VALLEY_WIDTH: f32 = 0.05;
/// Below `1 / VALLEY_WIDTH` rows that stretch is a single gap, which chance often makes.
pub const FEW_ROWS: f32 = 20.0;
/// What Gaussian rows do with a chance above `exp(-NATS)`, about 1 in 1,000, is no evidence.
pub const NATS: f32 = 7.0;
/// The halves of one Gaussian are 2.65 of their deviations apart, and by chance up to this.
pub const HALVES: f32 = 2.9;
/// Two Gaussians six deviations apart have about this valley, and a sharp cut between them errs
/// on one row in 700. Below it the edge is soft.
pub const CLEAR_VALLEY: f32 = 0.35;
/// A table of fewer rows is left to the fence.
pub const FEWEST_ROWS: f32 = 3.5;

pub struct Sharper {
    /// Groups with these log-odds or more, and no clearer valley, are cut again on a sharper line.
    pub least_odds: f32,
    pub widest_valley: f32,
    /// The new cut counts if it overlaps a known one by less than this, or is so much clearer.
    pub same: f32,
    pub gain: f32,
}

/// Cost.
pub const SHARPER: Sharper = Sharper {
    least_odds: -4.0,
    widest_valley: 3.0 * CLEAR_VALLEY,
    same: 0.96,
    gain: 1.2,
};

// Shields

/// The log-odds of a group that a stated rule has decided.
pub const RULED: f32 = 12.0;
/// Where the trusted rows are so many nats likelier with the group than without, it stays. Where
/// they are so much less likely, no shield covers it.
pub const TRUST_NATS: f32 = 3.0;
pub const DISTRUST_NATS: f32 = 5.0;
/// So few columns have no other columns to be judged by.
pub const FEW_CARRIERS: usize = 3;
/// The deepest dip that chance makes in a tail, but in one table of a hundred.
pub const DIP_NATS: f32 = 5.0;
/// A Gaussian's tail tapers by 0.85, an exponential one by 1, and a shoulder by less.
pub const SHOULDER: f32 = 0.88;

pub struct Tail {
    /// No tail of many rows skips this factor.
    pub widest_valley: f32,
    /// This share of its squared offset is in `FEW_CARRIERS` columns,
    pub in_few_columns: f32,
    /// or its columns have this skewness towards it. Gaussian ones reach it once in a hundred.
    pub lean: f32,
    /// A lognormal tail tapers by more than this from a log-deviation of 0.7.
    pub longer_taper: f32,
    /// Beyond a doubling of the distance, rows with less taper are a clump, from so many on.
    pub clump: (f32, f32),
    /// In many columns it moves the mean by under so many radii of the body; beyond the second
    /// number it is gross. Measurements that all grow with one lognormal size stay under 10.
    pub pull: f32,
    pub gross_pull: f32,
    /// Once far rows have gone, what lies so many radii out may be the rest of them.
    pub after_far_rows: f32,
    /// Rows whose offset is this share of their own radius have moved together.
    pub shared: f32,
}

pub const TAIL: Tail = Tail {
    widest_valley: 3.0,
    in_few_columns: 0.8,
    lean: 0.4,
    longer_taper: 1.2,
    clump: (0.5, 3.5),
    pull: 20.0,
    gross_pull: 100.0,
    after_far_rows: 2.5,
    shared: 0.8,
};

pub struct LevelLimits {
    /// A natural step is within these factors of the column's others, as counts and amounts are.
    pub steps: RangeInclusive<f32>,
    /// Categories that go together set at most so many flags. More are a trigger, or a copied text.
    pub columns: usize,
    /// In the other columns the group is within so many of the body's widest deviations.
    pub beside: f32,
    /// The end of a scale is one that this share of the body reaches.
    pub reached: f32,
    /// The logarithm of how much rarer a common point's cells may be than the body's.
    pub off_grid: f32,
}

pub const LEVELS: LevelLimits = LevelLimits {
    steps: 0.4..=2.5,
    columns: 8,
    beside: 3.0,
    reached: 0.03,
    off_grid: 0.3,
};

pub struct Strays {
    /// To remove so many rows wrongly costs under four standard errors.
    pub rows: f32,
    /// A lesser share is in a table that is long enough for the fitted rule.
    pub shares: RangeInclusive<f32>,
    /// In the body's deviations along the line, and in its radii.
    pub separation: f32,
    pub radii: f32,
}

pub const STRAYS: Strays = Strays {
    rows: 12.5,
    shares: 0.07..=0.25,
    separation: 8.0,
    radii: 1.5,
};

pub struct Cluster {
    pub share: f32,
    /// A lesser cluster loses up to these log-odds, so that a few rows more or less seldom decide.
    pub odds: f32,
    /// In the body's widest deviations. Classes of public tables are seldom farther apart.
    pub distance: f32,
    /// Its radius over the body's: a tighter group is a crowd, and a wider one is noise.
    pub radii: RangeInclusive<f32>,
    /// The logarithm of how much rarer its cells may be in their columns than the body's are.
    pub off_grid: f32,
}

pub const CLUSTER: Cluster = Cluster {
    share: 1.0 / 3.0,
    odds: 2.0,
    distance: 9.0,
    radii: 0.45..=3.0,
    off_grid: 1.5,
};

pub struct Classes {
    /// So many must be proposed in one look. Two may be an attack and its decoy.
    pub fewest: usize,
    /// A class's radius over the body's. Moved rows keep the body's, and a crowd has less.
    pub radii: RangeInclusive<f32>,
    /// In the body's radii. The centres of equal classes lie within one.
    pub distance: f32,
    /// In deviations along its line, well above `HALVES`.
    pub separation: f32,
}

pub const CLASSES: Classes = Classes {
    fewest: 3,
    radii: 0.45..=0.92,
    distance: 1.3,
    separation: 4.0,
};

/// A backdoor's mark: a large step along a direction in which the body hardly varies.
pub struct Signature {
    /// It counts as gross up to this share,
    pub share: f32,
    /// from so many of the body's deviations along it, if the widest are so many times those.
    pub distance: f32,
    pub narrower: f32,
}

pub const SIGNATURE: Signature = Signature {
    share: 0.375,
    distance: 6.0,
    narrower: 2.0,
};

pub struct Shoulders {
    /// A dip that chance makes in most tables.
    pub dip: f32,
    /// In the body's widest deviations. The upper half of a skewed factor is about 3.5 out.
    pub distance: f32,
    /// Flat noise stays under this by chance.
    pub anisotropy: f32,
}

pub const SHOULDERS: Shoulders = Shoulders {
    dip: 1.0,
    distance: 4.5,
    anisotropy: 1.15,
};

pub struct Bursts {
    /// In nats for each row. Many rows make a dip evident that is too shallow to see.
    pub dip: f32,
    /// The logarithm of the body's kurtosis over a Gaussian's: twice what chance gives.
    pub kurtosis: f32,
    /// Bursts in all columns need more: that of rows whose sizes have a log-deviation of 0.57.
    pub kurtosis_if_scattered: f32,
    /// Noise in every column has a smaller share of its squared offset in a few, from five columns on.
    pub in_few_columns: f32,
}

pub const BURSTS: Bursts = Bursts {
    dip: 0.04,
    kurtosis: 0.34,
    kurtosis_if_scattered: 1.3,
    in_few_columns: 2.0 / 3.0,
};

pub struct Marks {
    /// What a mark adds to the log-odds: it outweighs `CAUTION`, and any verdict but a clear one.
    pub odds: f32,
    /// A flat spectrum is no accident in so many columns.
    pub columns: f32,
    /// Columns that lean so far towards a group share a skewed factor with it.
    pub lean: f32,
    /// In the body's widest deviations: the least distance of a spike, and of a copy.
    pub distances: (f32, f32),
    /// A copy's radius over the body's.
    pub radii: RangeInclusive<f32>,
    /// Its size over the stated one, as far as a cut through an overlap may miss it.
    pub budget: RangeInclusive<f32>,
}

pub const MARKS: Marks = Marks {
    odds: 3.0,
    columns: 12.0,
    lean: 0.12,
    distances: (1.9, 5.0),
    radii: 0.7..=1.4,
    budget: 0.85..=1.15,
};

pub struct RoundNoise {
    pub columns: f32,
    /// The top eigenvalue over the Marchenko-Pastur edge. Hardly a real table is below it.
    pub anisotropy: f32,
}

pub const ROUND_NOISE: RoundNoise = RoundNoise {
    columns: 5.0,
    anisotropy: 1.4,
};

// Removal

/// Taken off the fitted log-odds unless the user expects a fault, since users have more clean
/// tables than the rule was fitted on. The second is for a lone column, which nothing corroborates.
pub const CAUTION: (f32, f32) = (0.5, 2.0);
/// The most looks. Cost; what they leave falls to the net.
pub const LOOKS: usize = 10;
/// With these log-odds a small group goes in the same look as the likeliest one. Cost.
pub const BEYOND_DOUBT: f32 = 2.0;
/// A group this many times as far out as the body reaches goes, whatever the fitted rule says.
/// The natural ones that do so in public tables are mostly codes for a missing value.
pub const FAR_BEYOND: f32 = 12.0;
/// Four standard errors below a half, in the least sample.
pub const NEARLY_HALF: f32 = 0.455;
/// A group with less than this share of the weight hardly distorts the measures of others.
pub const SMALL_GROUP: f32 = 0.1;
/// A group beyond this valley, a doubling of the distance, is not kept in by too small an `eps`.
pub const REFUTING_VALLEY: f32 = std::f32::consts::LN_2;
/// Groups may take this many times `eps`, since a cut through an overlap takes clean rows too.
pub const BUDGET: f64 = 1.5;

pub struct Stragglers {
    /// A group with no more rows in the sample may escape the search, so all rows' lengths judge it.
    pub in_sample: usize,
    /// It goes if it passes the usual length by `gap` times as much as the row before, and is
    /// `longer` times as long. Under a finite variance a tail's last row is so once in 16 tables.
    pub gap: f32,
    pub longer: f32,
}

pub const STRAGGLERS: Stragglers = Stragglers {
    in_sample: 8,
    gap: 4.0,
    longer: 1.4,
};

// The net

/// It acts on a core whose top eigenvalue is this many times the robust variance along it. Two
/// halves that are 20 deviations apart reach that.
pub const TOLERANCE: f64 = 100.0;
/// It acts on a tail that moves the mean by this many robust deviations. A lognormal column's does
/// at a log-deviation of 2.7.
pub const TAIL_PULL: f64 = 8.0;

pub struct Habit {
    /// If tails move so many columns by a robust deviation, one must be `lead` times the tail of
    /// this rank. In a Pareto law the largest of many is about five times the fifth.
    pub columns: usize,
    pub rank: usize,
    pub lead: f64,
}

pub const HABIT: Habit = Habit {
    columns: 16,
    rank: 4,
    lead: 6.0,
};

/// That deviation is the upper quartile's, up to this many times the median's, as in a gamma law of
/// shape 0.12.
pub const CROWDING: f64 = 16.0;
/// Cells crowd at zero if a fifth of them are under this share of the median, as lognormal ones are
/// from a log-deviation of 1.65.
pub const CROWD_AT_ZERO: f64 = 0.25;
/// A value with this share of the weight is a level, such as zero, and no part of a spread.
pub const COMMON_VALUE: f64 = 0.25;
/// The interquartile range of a standard Gaussian.
pub const QUARTILES: f32 = 1.349;

/// The filter's `eps` where no majority is found. It takes up to twice that, which leaves half.
pub const LAST_RESORT: f64 = 0.24;

// The account

/// A kept group with this confidence is reported: one in five is worth a look.
pub const DOUBTFUL: f32 = 0.2;
