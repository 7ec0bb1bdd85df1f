//! The tuned constants of the default estimator, each with its origin. *Cost* marks a trade of
//! time for accuracy, and *precision* a limit of single precision. The rule's weights are in
//! `fitted.rs`, and `measure.rs` has the ranges on which they were fitted.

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

// Removal

/// The most looks. Cost; what they leave falls to the net.
pub const LOOKS: usize = 10;
/// With these log-odds a small group goes in the same look as the likeliest one. Cost.
pub const BEYOND_DOUBT: f32 = 2.0;
/// A group this many times as far out as the body reaches goes, whatever the fitted rule says.
/// The natural ones that do so in public tables are mostly codes for a missing value.
pub const FAR_BEYOND: f32 = 12.0;
/// Four standard errors below a half, in the least sample.
pub const NEARLY_HALF: f32 = 0.455;
/// Added to the log-odds where the body is smooth, round noise in 8 columns or more. Real tables
/// are not, so this costs them nothing. At 4, overlapping groups go and Gaussian tables stay whole.
pub const ROUND_NOISE: f32 = 4.0;
/// Groups may take this many times `eps`, since a cut through an overlap takes clean rows too.
pub const BUDGET: f64 = 1.5;
/// Rows that the sample missed go if they are this many times farther out than the row before.
/// Under a finite variance the last two rows of a tail differ so much once in 16 tables at most.
pub const STRAGGLER_GAP: f32 = 4.0;
/// The net acts on a top eigenvalue this many times the robust variance along it. Lognormal
/// columns reach it at a log-deviation of 1.45.
pub const TOLERANCE: f64 = 100.0;

// The account

/// A kept group with this confidence is reported: one in five is worth a look.
pub const DOUBTFUL: f32 = 0.2;
