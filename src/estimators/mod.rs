//! Estimators of the mean.

pub mod auto;
pub mod cells;
pub mod certificate;
pub mod fence;
pub mod filter;
pub mod fit;
pub mod frame;
pub mod groups;
pub mod job;
pub mod prior;
pub mod quantile;
pub mod reduce;
pub mod sample;
mod soft_flags;
mod sorting;
pub mod spectrum;
#[cfg(test)]
pub mod testing;
mod trust;
