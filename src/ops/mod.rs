//! What a running server says of itself.

pub mod admin;
pub mod explain;
pub mod late;
pub mod metrics;
pub mod paths;
pub mod status;
