//! A synchronous harness that runs slicedns beside real peers, all on loopback.
//!
//! ```text
//! objects ─▶ Cluster (etcd, kube-apiserver) ─▶ Slicedns ◀─ CoreDns ◀─ Dns
//! ```
//!
//! Every program is a [`process::Process`], so dropping its owner ends it. A step
//! that fails panics, and the logs of the programs are printed on the way out.

// Each binary that includes the harness uses only a part of it.
#![allow(dead_code)]

pub mod chart;
pub mod cluster;
pub mod coredns;
pub mod dns;
pub mod etcd_plane;
pub mod http_relay;
pub mod objects;
pub mod ports;
pub mod process;
pub mod programs;
mod rbac;
pub mod slicedns;
pub mod tcp_relay;
pub mod wait;

use std::path::{Path, PathBuf};

/// The path of a file that the project ships, such as `config/Corefile`.
pub fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
