//! The core of robustcore. Dependencies point one way:
//! `python` -> `estimators`, `depth`, `transport` -> `linalg` -> `rows` -> `exec` -> `memory`.

pub mod depth;
pub mod error;
pub mod estimators;
pub mod exec;
pub mod linalg;
mod memory;
mod python;
pub mod rows;
pub mod transport;
