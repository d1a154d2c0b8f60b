//! Real replicas against a model cluster, on a paused clock. See docs/simulation.md.
//!
//! ```text
//! steps ─▶ world ─▶ store ─▶ response ─▶ server, link ─▶ product ─▶ DNS answers
//!            │                              │                           │
//!            └─ truth ─▶ promise ◀─ seen ◀──┘                           │
//!                           └────────────────▶ oracle ◀─────────────────┘
//! ```

mod link;
mod objects;
mod oracle;
mod product;
mod promise;
mod random;
mod request;
mod response;
mod run;
mod scenarios;
mod seen;
mod server;
mod store;
mod world;
