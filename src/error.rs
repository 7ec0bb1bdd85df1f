//! Every way in which the core can fail.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The message names the argument and the cause.
    #[error("{0}")]
    Invalid(String),
    #[error(
        "X has absurd cells in {rows} rows and {columns} columns, so no majority of its rows is \
         whole; they can be left out one by one only from a dense array in memory, so pass one"
    )]
    Scattered { rows: usize, columns: usize },
    #[error("numerical failure: {0}")]
    Numerical(String),
    /// Any failed allocation ends here (see `memory`), provided that those between two calls of
    /// `Exec::check` fit in the reserve. `Reserve::for_table` covers a few vectors of either side
    /// and a sample. For more, hold a `Reserve` of your own, or allocate by `rows::output::zeros`.
    #[error("{0}")]
    Memory(String),
    #[error("interrupted")]
    Cancelled,
    /// Raised by rows that live elsewhere, such as on Dask workers.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
}
