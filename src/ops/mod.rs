//! What a running server says of itself.

pub mod admin;
mod blame;
pub mod explain;
pub mod metrics;
pub mod status;
