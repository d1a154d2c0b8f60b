//! Our own UDP worker, for Linux: receive a batch, answer it, send it. No lock, no allocation.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tracing::warn;

use super::handler::{Handler, Relay};
use super::sys::datagrams::{Client, Datagrams, ReturnAddress};
use crate::util::health::{BEAT, Pulse};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

/// Call it inside the runtime that is to run the relays to the fallback.
pub(super) fn spawn(socket: Arc<UdpSocket>, handler: Handler, pulse: Pulse) -> Result<()> {
    // An idle worker must wake to show that it is alive.
    socket.set_read_timeout(Some(BEAT))?;
    let runtime = Handle::current();
    thread::Builder::new()
        .name("udp".into())
        .spawn(move || serve(&socket, &handler, &pulse, &runtime))
        .context("can't start a UDP thread; lower --workers")?;
    Ok(())
}

fn serve(socket: &Arc<UdpSocket>, handler: &Handler, pulse: &Pulse, runtime: &Handle) {
    let mut batch = Datagrams::new();
    loop {
        let answer = |query: &[u8], client: Client<'_>, reply: &mut Vec<u8>| {
            // No reply can be sent to port 0, so it is neither worked out nor relayed.
            if client.port() == 0 {
                // The buffer still holds a reply of an earlier batch.
                reply.clear();
                handler.counters.count(None);
            } else if let Some(relay) = handler.handle(query, client.ip(), reply) {
                runtime.spawn(reply_later(*relay, socket.clone(), client.return_address()));
            }
        };
        match batch.exchange(socket, answer) {
            Ok(0) => {}
            Ok(unsent) => handler.counters.count_unsent(unsent),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) => {}
            Err(error) => {
                warn!(%error, "can't receive UDP queries");
                thread::sleep(PAUSE_AFTER_ERROR);
                // With no beat, an error that lasts fails the health check.
                continue;
            }
        }
        pulse.beat();
    }
}

async fn reply_later(relay: Relay, socket: Arc<UdpSocket>, mut client: ReturnAddress) {
    let counters = relay.counters.clone();
    if let Some(reply) = relay.reply().await
        && client.send(&socket, &reply).is_err()
    {
        counters.count_unsent(1);
    }
}
