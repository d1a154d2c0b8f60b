//! The running server's parts, for whoever reports on them. It exists before the server does,
//! because metrics are served while the first sync is still under way.

use std::net::UdpSocket;
use std::sync::{Arc, OnceLock};

use super::connections::Connections;
use super::counters::QueryCounters;
use super::sys;
use crate::dns::fallback::Fallback;

/// Empty until the DNS ports are open.
#[derive(Default)]
pub struct Activity(OnceLock<Parts>);

pub(super) struct Parts {
    pub workers: Vec<Arc<QueryCounters>>,
    pub udp_sockets: Vec<Arc<UdpSocket>>,
    pub tcp_connections: Arc<Connections>,
    pub fallback: Option<Arc<Fallback>>,
}

impl Activity {
    pub(super) fn begin(&self, parts: Parts) {
        self.0.get_or_init(|| parts);
    }

    pub fn workers(&self) -> Vec<Arc<QueryCounters>> {
        self.0.get().map(|parts| parts.workers.clone()).unwrap_or_default()
    }

    /// Queries that the kernel dropped because a socket's buffer was full.
    pub fn receive_drops(&self) -> u64 {
        let sockets = self.0.get().into_iter().flat_map(|parts| &parts.udp_sockets);
        sockets.map(|socket| sys::socket_memory(socket).receive_drops).sum()
    }

    pub fn tcp_connections(&self) -> Option<&Arc<Connections>> {
        Some(&self.0.get()?.tcp_connections)
    }

    pub fn fallback(&self) -> Option<&Arc<Fallback>> {
        self.0.get()?.fallback.as_ref()
    }
}
