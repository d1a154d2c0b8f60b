//! The work of the commands other than `serve`.

mod api;
pub mod backfill;
pub mod check;
pub mod diff;
mod inventory;
mod pod_slice;
pub mod register;
pub mod survey;
pub mod verify;
pub mod wiring;
