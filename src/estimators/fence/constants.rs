//! The fence's constants, each with its origin. `docs/method.md` states the rule that they make.

// A gap in one column

/// The narrowest gap, as the ratio of the distances from the median on its two sides. Levels of a
/// count or a rating are never farther apart.
pub const GAP: f64 = 2.0;
/// A gap that needs no test, given `ENOUGH_CELLS` inside it. A tail with a mean puts it before its
/// last `FEW_CELLS` cells once in ten tables at most, and they move the mean by under two errors.
pub const SURE_GAP: f64 = 10.0;
pub const ENOUGH_CELLS: f64 = 10.0;
pub const FEW_CELLS: f64 = 3.0;
/// Among more columns than this, Gaussian ones make such a gap in a short table now and then.
pub const SURE_COLUMNS: f64 = 100.0;
/// A narrower gap is as sure if the cells beyond it are typically so many times as far out. In a
/// tail with a mean that factor is under e (Hill's estimate).
pub const TOWERING: f64 = 16.0;
/// Removing `m` rows wrongly costs up to `sqrt(m)` standard errors, and natural gaps mostly hold
/// a large share. So the typical cell beyond a gap must be so many times as far out, by their share.
pub const HEIGHT_BY_SHARE: [(f64, f64); 3] = [(0.2, GAP), (0.3, 8.0), (0.4, 100.0)];
/// What the tail beneath a gap makes with a chance above `exp(-NATS)`, 1 in 150, is no evidence.
pub const NATS: f64 = 5.0;
/// Beyond a gap that needs a test, many cells must lie within this share of its width, on average.
/// Cells that trail off are a tail of their own.
pub const BUNCHED: f64 = 0.5;
/// Within the first share they are a clump, which a tail seldom makes. That is worth the second in nats.
pub const CLUMP: (f64, f64) = (0.25, 3.0);
/// A body is even if its other side reaches the first share as far. That is a second test of one
/// gap, and an even body may still have tails, so it forfeits the second in nats.
pub const EVEN: (f64, f64) = (0.6, 2.0);
/// The spacings that show what that tail is like: this many, or two for each cell beyond the gap.
pub const SPACINGS: (usize, usize) = (20, 200);
/// A spacing between levels of a grid counts for at most so many.
pub const MOST_COPIES: f64 = 8.0;
/// A column with fewer is discrete, and its next level may be anywhere short of `SURE_GAP`.
pub const FEWEST_SPACINGS: usize = 5;
/// Amounts that crowd at zero have wide gaps among their smallest. At a gamma law's shape of 0.15
/// a gap's logarithm times the cells inside it passes this once in 400.
pub const BEYOND_CROWDING: f64 = 40.0;
/// A column that is otherwise one value, other than zero, has that value for a scale. It may jump
/// by the first factor to one other value, and by the second to many.
pub const SET_POINT_GAPS: (f64, f64) = (30.0, 1e3);
/// A column was centred if its common value is negative, or cancels the others within this factor.
pub const CENTRED: f64 = 1.3;
/// A difference below this with so few significant bits is left over from a subtraction.
pub const RESIDUE: (f64, u32) = (1e-9, 10);

// Against the other columns

/// Where many columns have gaps, a gap must be this much rarer, in nats, than their widest.
pub const RIVAL_NATS: f64 = 4.0;
/// Natural cells go far out together, as a tissue's do in its genes, so they count as at most so many.
pub const CELLS_APART: f64 = 2.0;
/// Fewer columns than `RIVALS` make no habit. A gap stands out if its strength, or else its evidence,
/// is `LEAD` times what so many columns reach.
pub const RIVALS: f64 = 5.0;
pub const LEAD: (f64, f64) = (1.5, 2.0);
/// No other column excuses a cell the first number of times as far out as `ENOUGH_CELLS` others.
/// If the share `HABIT` of the columns have such cells, as counts of microbes do, the second holds.
pub const NO_EXCUSE: (f64, f64) = (25.0, 500.0);
pub const HABIT: f64 = 0.02;
/// Damage is widespread if the median column's evidence is the first of these, which allows for
/// columns that all tell the same tale, plus the second over the root of their number.
pub const WIDESPREAD_NATS: (f64, f64) = (3.0, 4.0);
/// A gap of `SURE_GAP` counts as this much there, however few rows there are.
pub const SURE_NATS: f64 = 3.5;
/// A gap among a column's smallest amounts is as likely as under a gamma law of this shape.
pub const CROWDING_SHAPE: f64 = 0.5;
/// The square root of a Poisson count varies by a half, so this is four standard deviations.
pub const PLAUSIBLE_MISS: f64 = 2.0;
/// Every plausible gap this wide is damage too. A tail with a variance makes one in 1 column of 12.
pub const LIKE_DAMAGE: f64 = 3.5;
/// A plausible number of cells is damage with no gap at all, if they are typically so many times as
/// far out as the next.
pub const HIDDEN_DAMAGE: f64 = 4.0;
/// In choosing among plausible gaps, a squared miss costs this much of the logarithm of the ratio.
pub const MISS_COST: f64 = 0.35;

/// Wild cells are only faint features if so many columns, and this share of those with wild cells,
/// reach less far than most. Faults in any columns would do that once in 20 tables at most.
pub const FAINT: (f64, f64) = (10.0, 0.75);

pub struct Peculiar {
    /// Rows are unlike the others if their squared t statistics add up to so many deviations more
    /// than those of random rows, which chance passes once in 200, and have at least this mean.
    pub deviations: f32,
    pub least_mean: f32,
    /// None counts for more.
    pub most: f32,
    /// So many columns are heard, or so many cells if that is more. Cost.
    pub columns: usize,
    pub cells: usize,
}

pub const PECULIAR: Peculiar = Peculiar {
    deviations: 2.6,
    least_mean: 2.0,
    most: 25.0,
    columns: 256,
    cells: 1 << 18,
};

pub struct Framed {
    /// A jump is usual if a share of the columns reach within these factors of it. The second
    /// share holds against `ENOUGH_CELLS`, since columns in other units may reach so far by chance.
    pub alike_shares: (f64, f64),
    pub alike: (f64, f64),
    /// It takes so many columns to show it, and at most `columns` are read. Cost.
    pub fewest_columns: usize,
    pub columns: usize,
    /// The inner rows recur in so many times as many columns as the outer ones.
    pub recurrence: f64,
    /// A value that this share of the rows have is a column's mode.
    pub mode_share: f64,
}

pub const FRAMED: Framed = Framed {
    alike_shares: (0.2, 0.6),
    alike: (0.6, 8.0),
    fewest_columns: 3,
    columns: 16,
    recurrence: 1.7,
    mode_share: 1.0 / 3.0,
};

// Long and wide tables

/// So many columns are enough to name the rows that are wild in all. Cost.
pub const JURY: usize = 3;
/// Up to the first number of rows all are read, and beyond that a sample of the second. Cost.
pub const SAMPLE_ROWS: (usize, usize) = (8192, 2048);
/// A sample settles a gap with so many cells beyond it. Fewer are looked up in all rows.
pub const SETTLED_CELLS: f64 = 16.0;
/// Cells are looked up from this share farther out than the sample reaches, which few are.
pub const WATCH_MARGIN: f64 = 0.1;
/// Four standard errors below a half, in that sample. A larger share may be the majority.
pub const NEARLY_HALF: f64 = 0.455;
/// With at most the first number of rows, chance makes many gaps, and the second number of
/// columns is enough to learn which. Cost.
pub const VOTERS: (usize, usize) = (256, 2048);
/// Beyond so many columns a gap in each would fill tens of megabytes, so the voters first name the
/// rows that make them. Cost.
pub const POLLED_COLUMNS: usize = 1 << 17;
