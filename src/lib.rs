//! slicedns is a DNS server for Kubernetes Services in which self-registered
//! EndpointSlices beat stale ones. This crate is the `slicedns` command.
//!
//! ```text
//! API server, files ─▶ ingest ─▶ zone ◀─ dns ◀─ UDP, TCP
//! ```
//!
//! Objects flow right and questions flow left. They meet only in `zone`, which
//! has one writer and is read without a lock.
//!
//! The modules are layers, and each uses only those to its left. Only `cli` knows of arguments.
//!
//! ```text
//! util ◀ model ◀ zone ◀ ingest ◀ dns ◀ ops ◀ tools ◀ cli
//! ```

mod cli;
mod dns;
mod ingest;
mod model;
mod ops;
mod tools;
mod util;
mod zone;

#[doc(hidden)]
pub mod testing;

pub use cli::commands::run;

#[cfg(test)]
mod tests;
