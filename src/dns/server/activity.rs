//! The running server's parts, for whoever reports on them. It exists before the server does,
//! because metrics are served while the first sync is still under way.

use std::net::UdpSocket;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::connections::Connections;
use super::counters::QueryCounters;
use super::sys;
use crate::dns::fallback::Fallback;
use crate::dns::wire::Transport;

#[derive(Default)]
pub struct Activity {
    workers: Mutex<Vec<Arc<QueryCounters>>>,
    udp_sockets: Mutex<Vec<Arc<UdpSocket>>>,
    tcp_connections: OnceLock<Arc<Connections>>,
    fallback: OnceLock<Arc<Fallback>>,
}

impl Activity {
    pub fn workers(&self) -> Vec<Arc<QueryCounters>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Queries that the kernel dropped because a socket's buffer was full.
    pub fn receive_drops(&self) -> u64 {
        let sockets = self.udp_sockets.lock().unwrap_or_else(PoisonError::into_inner);
        sockets.iter().map(|socket| sys::receive_drops(socket)).sum()
    }

    /// `None` until the DNS ports are open.
    pub fn tcp_connections(&self) -> Option<&Arc<Connections>> {
        self.tcp_connections.get()
    }

    pub fn fallback(&self) -> Option<&Arc<Fallback>> {
        self.fallback.get()
    }

    pub(super) fn add_udp(&self, socket: Arc<UdpSocket>) -> Arc<QueryCounters> {
        self.udp_sockets.lock().unwrap_or_else(PoisonError::into_inner).push(socket);
        self.add_worker(Transport::Udp)
    }

    pub(super) fn add_tcp(&self, connections: Arc<Connections>) -> Arc<QueryCounters> {
        self.tcp_connections.get_or_init(|| connections);
        self.add_worker(Transport::Tcp)
    }

    pub(super) fn add_fallback(&self, fallback: Arc<Fallback>) {
        self.fallback.get_or_init(|| fallback);
    }

    fn add_worker(&self, transport: Transport) -> Arc<QueryCounters> {
        let counters = Arc::new(QueryCounters::new(transport));
        self.workers.lock().unwrap_or_else(PoisonError::into_inner).push(counters.clone());
        counters
    }
}
