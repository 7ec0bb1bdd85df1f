//! Covariance and its leading eigenpairs.

mod centring;
mod covariance;
pub mod dense;
pub mod lanczos;
mod principal;
mod scratch;
pub mod weighted;

pub use covariance::covariance;
pub use principal::principal_axes;
