//! What is known about a group. The other rows are its *body*, and its *offset* is the line from
//! their mean to its own. Ratios are logarithms, clipped to the range on which the rule was fitted.

macro_rules! measures {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy)]
        pub struct Measures {
            $($(#[$doc])* pub $name: f32,)*
        }

        impl Measures {
            pub const NAMES: &[&str] = &[$(stringify!($name)),*];

            pub fn values(&self) -> [f32; Self::NAMES.len()] {
                [$(self.$name),*]
            }
        }
    };
}

measures! {
    /// Its share of the weight, plain and as a logarithm, and its number of rows.
    share,
    log_share,
    rows,
    /// How far the table falls short of 55 rows and of 6 columns, and its number of columns.
    few_rows,
    few_columns,
    columns,
    /// Which search found it.
    is_far,
    is_tight,

    /// On the line where it was found: see `Cut`.
    separation,
    valley,
    log_valley,
    width,
    far_side,
    discreteness,

    /// On its offset: its distance and its deviation over the body's deviation, and the body's shape.
    offset_separation,
    offset_width,
    offset_skew,
    offset_kurtosis,

    /// The length of its offset, over the body's widest deviation and over the body's radius.
    over_widest,
    over_radius,
    /// The variance of all rows along its offset, over the body's largest.
    lift,
    /// How much smaller, or larger, its radius is than the body's.
    tighter,
    wider,
    /// The share of its offset that lies in one column, and how often the body has its cells there.
    concentration,
    ties,
    /// How far it is in such a column, in the body's own unit there; and the same as far as it is
    /// one value there, beyond a gap, in rows that are otherwise ordinary.
    beyond_column,
    stuck,
    /// Over all columns: see `Support`.
    off_grid,
    off_centre,
    on_centre,
    outside,
    outside_near,
    moved,

    /// The body's own habits: the spread of its rows' lengths, its kurtosis along other axes,
    tails,
    kurtosis,
    /// its top eigenvalue over that of round noise, whether it is round noise,
    anisotropy,
    roundness,
    /// the deepest valley within it, and the share of it that is in groups nearly as clear.
    rival,
    clustered,
    /// `lift` as far as the body is round noise, and `over_widest` as far as it is Gaussian.
    spike,
    beyond_gaussian,

    /// What is left of `eps`, whether the group is of that size, and by how much it is larger.
    budget,
    fits_budget,
    over_budget,
    /// Log-odds that the trusted rows miss the group, and that their mean is the body's.
    untrusted,
    trusted_mean,
}
