//! Tests from objects to reply bytes, with no socket in between.

mod allocation;
mod cached_start;
mod evidence;
mod files;
pub mod fixture;
mod limits;
mod model;
mod names;
mod pointers;
mod precedence;
mod properties;
mod simulation;
mod updates;
mod wire;
mod witness;
