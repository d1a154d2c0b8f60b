//! The work of the commands other than `serve`.

pub mod diff;
pub mod register;
pub mod wiring;
