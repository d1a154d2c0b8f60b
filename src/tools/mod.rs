//! The work of the commands other than `serve`.

pub mod backfill;
pub mod diff;
mod pod_slice;
pub mod register;
pub mod verify;
pub mod wiring;
