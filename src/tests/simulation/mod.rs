//! Real replicas against a model cluster, on a paused clock.
//!
//! The checks know the truth and what the API server sent to each replica, and nothing of how a
//! replica reasons. A seed that fails is cut down to the steps that matter, for `scenarios.rs`. Not
//! modelled: the whole zone, IPv6, terminating Pods, a restored etcd, and a return to an old address.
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
