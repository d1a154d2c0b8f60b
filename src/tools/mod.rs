//! The work of the commands other than `serve`.

pub mod backfill;
pub mod check;
pub mod diff;
mod pod_slice;
pub mod register;
pub mod survey;
pub mod verify;
pub mod wiring;
