//! What a running server says of itself.

pub mod admin;
pub mod explain;
pub mod metrics;
pub mod status;
