//! Sockets, limits and drain. Our UDP loop has a thread for each socket; the rest runs on tokio.

mod activity;
mod bind;
mod budget;
pub mod connections;
pub mod counters;
mod handler;
#[allow(unsafe_code)]
pub mod sys;
mod tcp;
mod tcp_buffer;
#[cfg(target_os = "linux")]
mod udp;
mod udp_hickory;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::dns::fallback;
use crate::dns::resolve::marker;
use crate::dns::wire::Transport;
use crate::util::health::Health;
use activity::Parts;
use budget::Budget;
use connections::Connections;
use counters::QueryCounters;
use handler::Handler;

pub use activity::Activity;
pub use bind::{Reserved, listen, reserve};
pub use handler::Answering;

/// A longer datagram is cut to this, and a longer query over TCP ends its connection.
const MAX_QUERY: usize = 4096;
const MAX_TCP_CONNECTIONS: usize = 4096;
/// For the buffers of all TCP connections, ours and the kernel's.
const TCP_BUDGET_BYTES: usize = 16 << 20;
/// File descriptors that DNS clients can't take from watches and probes.
const RESERVED_FILES: usize = 192;
/// How long a TCP query that is in flight at the end may take.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);

/// What receives UDP queries. TCP is always ours, since hickory-server's has no cap on connections
/// or on their memory, and aborts the queries in flight when it stops.
#[derive(Clone, Copy, Default)]
pub enum UdpListener {
    #[cfg(target_os = "linux")]
    #[default]
    Batched,
    #[cfg_attr(not(target_os = "linux"), default)]
    Hickory,
}

/// How the process's file descriptors are shared out. Each connection and each relay takes one.
struct FileLimits {
    tcp_connections: usize,
    relays: usize,
}

impl FileLimits {
    /// Even under a very low limit on open files, each use gets this many.
    const LEAST: usize = 16;

    /// Raises the limit on open files first.
    fn new(udp_sockets: usize, answering: &Answering) -> Self {
        let spare = sys::raise_file_limit().saturating_sub(RESERVED_FILES + udp_sockets);
        let relays = match answering.fallback {
            Some(_) => (spare / 4).clamp(Self::LEAST, fallback::MAX_IN_FLIGHT),
            None => 0,
        };
        let tcp_connections = spare.saturating_sub(relays).clamp(Self::LEAST, MAX_TCP_CONNECTIONS);
        Self { tcp_connections, relays }
    }
}

pub struct Server {
    tcp_runtime: Option<Runtime>,
    connections: Arc<Connections>,
    draining: CancellationToken,
}

impl Server {
    /// Opens the reserved ports and answers on them.
    pub fn start(
        ports: Vec<Reserved>,
        workers: usize,
        udp_listener: UdpListener,
        answering: Answering,
        activity: &Activity,
        health: &Health,
    ) -> Result<Self> {
        // The marker's text may come from a file. Read it now, so that no query waits for that.
        LazyLock::force(&marker::TEXT);
        let answering = Arc::new(answering);
        let limits = FileLimits::new(ports.len() * workers, &answering);
        let connections = Connections::new(limits.tcp_connections);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("tcp")
            .enable_all()
            .build()
            .context("can't start the TCP threads; lower --workers")?;
        let draining = CancellationToken::new();
        let handle = runtime.handle().clone();
        let server = Self { tcp_runtime: Some(runtime), connections, draining };
        let _entered = handle.enter();
        handle.spawn(health.pulse("tcp").keep_beating());
        if let Some(fallback) = &answering.fallback {
            fallback.start(limits.relays);
        }
        let tcp_counters = QueryCounters::new(Transport::Tcp);
        let budget = Budget::new(TCP_BUDGET_BYTES, tcp_counters.clone());
        let mut parts = Parts {
            workers: vec![tcp_counters.clone()],
            udp_sockets: Vec::new(),
            tcp_connections: server.connections.clone(),
            fallback: answering.fallback.clone(),
        };
        let spawn_udp = match udp_listener {
            #[cfg(target_os = "linux")]
            UdpListener::Batched => udp::spawn,
            UdpListener::Hickory => udp_hickory::spawn,
        };
        for port in ports {
            for _ in 0..workers {
                let socket = Arc::new(port.open_udp()?);
                let counters = QueryCounters::new(Transport::Udp);
                let handler = Handler::new(&answering, &counters);
                spawn_udp(socket.clone(), handler, health.pulse("udp"))?;
                parts.workers.push(counters);
                parts.udp_sockets.push(socket);
            }
            let answering = answering.clone();
            let counters = tcp_counters.clone();
            let handler = move || Handler::new(&answering, &counters);
            handle.spawn(tcp::accept(
                port.open_tcp()?,
                server.connections.clone(),
                budget.clone(),
                server.draining.clone(),
                handler,
            ));
        }
        activity.begin(parts);
        Ok(server)
    }

    /// Takes no more TCP connections, and ends each once its queries are answered.
    pub async fn drain(&self) {
        self.draining.cancel();
        let _ = tokio::time::timeout(DRAIN_LIMIT, self.connections.all_closed()).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // A runtime's own drop blocks, which async code may not do.
        if let Some(runtime) = self.tcp_runtime.take() {
            runtime.shutdown_background();
        }
    }
}
