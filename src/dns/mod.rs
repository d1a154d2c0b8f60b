//! From a socket to an answer and back.

pub mod client;
pub mod fallback;
pub mod resolve;
pub mod server;
pub mod wire;
