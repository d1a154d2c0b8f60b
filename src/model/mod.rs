//! The values that every part shares.

pub mod event;
pub mod name;
pub mod object;
pub mod scope;
pub mod selector;
