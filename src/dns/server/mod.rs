//! Sockets, limits and drain. UDP has a thread for each socket; TCP runs on tokio.

mod activity;
mod bind;
mod budget;
pub mod connections;
pub mod counters;
mod handler;
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub mod sys;
#[cfg(not(target_os = "linux"))]
#[path = "sys_portable.rs"]
pub mod sys;
mod tcp;
mod tcp_buffer;
mod udp;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::dns::fallback;
use crate::dns::resolve::marker;
use crate::util::health::Health;
use budget::Budget;
use connections::Connections;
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
        let tcp_counters = activity.add_tcp(connections.clone());
        let server = Self { tcp_runtime: Some(runtime), connections, draining };
        let _entered = handle.enter();
        handle.spawn(health.pulse("tcp").keep_beating());
        if let Some(fallback) = &answering.fallback {
            activity.add_fallback(fallback.clone());
            fallback.start(limits.relays);
        }
        let budget = Budget::new(TCP_BUDGET_BYTES);
        for port in ports {
            for _ in 0..workers {
                let socket = Arc::new(port.open_udp()?);
                let handler = Handler::new(&answering, &activity.add_udp(socket.clone()));
                udp::spawn(socket, handler, health.pulse("udp"))?;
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
