//! A UDP worker: receive a batch, answer it, send it. No lock, no allocation.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use tracing::warn;

use super::Handler;
use super::sys::Batch;
use crate::ops::health::{BEAT, Pulse};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

pub(super) fn spawn(socket: Arc<UdpSocket>, handler: Handler, pulse: Pulse) -> Result<()> {
    // An idle worker must wake to show that it is alive.
    socket.set_read_timeout(Some(BEAT))?;
    thread::Builder::new()
        .name("udp".into())
        .spawn(move || serve(&socket, handler, &pulse))
        .context("can't start a UDP thread; lower --workers")?;
    Ok(())
}

fn serve(socket: &UdpSocket, mut handler: Handler, pulse: &Pulse) {
    let mut batch = Batch::new();
    loop {
        match batch.exchange(socket, |query, client, reply| handler.handle(query, client, reply)) {
            Ok(0) => {}
            Ok(unsent) => handler.counters.count_unsent(unsent),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted
                ) => {}
            Err(error) => {
                warn!("can't receive UDP queries: {error}");
                thread::sleep(PAUSE_AFTER_ERROR);
                // With no beat, an error that lasts fails the health check.
                continue;
            }
        }
        pulse.beat();
    }
}
