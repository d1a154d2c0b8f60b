//! `slicedns backfill` under its least role, beside a stopped, a late and a healthy controller.

mod churn;
mod commands;
mod controller;
mod corrections;
mod lease;
mod limits;
mod own_slices;
pub mod plane;
mod selectorless;
