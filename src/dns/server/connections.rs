//! A cap on open connections. At the cap the one that has been quiet longest
//! makes room, so idle or slow clients can't lock out a new one.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tracing::warn;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub struct Connections {
    limit: usize,
    places: Arc<Semaphore>,
    open: Mutex<HashMap<u64, Arc<Occupant>>>,
    /// Counts accepted connections, and so orders activity without reading a clock.
    accepted: AtomicU64,
    evicted: AtomicU64,
}

/// The connection that has a place.
struct Occupant {
    /// The count of accepted connections when this one was last active.
    last_active: AtomicU64,
    evict: CancellationToken,
}

/// One connection's place. Drop it after the socket.
pub struct Place {
    id: u64,
    occupant: Arc<Occupant>,
    connections: Arc<Connections>,
    _permit: OwnedSemaphorePermit,
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            places: Arc::new(Semaphore::new(limit)),
            open: Mutex::default(),
            accepted: AtomicU64::new(0),
            evicted: AtomicU64::new(0),
        })
    }

    pub async fn accept(
        self: &Arc<Self>,
        listener: &TcpListener,
    ) -> (TcpStream, SocketAddr, Place) {
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => return (stream, peer, self.admit().await),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                // Most likely there is no file descriptor left. Free one, and don't spin.
                Err(error) => {
                    warn!(%error, "can't accept a TCP connection");
                    let pause = if self.evict_quietest() {
                        Duration::from_millis(1)
                    } else {
                        PAUSE_AFTER_ERROR
                    };
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    async fn admit(self: &Arc<Self>) -> Place {
        // Try to take a place, and don't just ask whether one is free: another listener could take
        // the last one in between.
        let permit = match self.places.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                warn!(limit = self.limit, "too many TCP connections; closing the quietest");
                self.evict_quietest();
                self.places.clone().acquire_owned().await.expect("the semaphore is never closed")
            }
        };
        let id = self.accepted.fetch_add(1, Relaxed);
        let occupant =
            Arc::new(Occupant { last_active: AtomicU64::new(id), evict: CancellationToken::new() });
        self.lock().insert(id, occupant.clone());
        Place { id, occupant, connections: self.clone(), _permit: permit }
    }

    /// Returns whether there was a connection to close.
    fn evict_quietest(&self) -> bool {
        let mut open = self.lock();
        let quietest =
            open.iter().map(|(id, occupant)| (occupant.last_active.load(Relaxed), *id)).min();
        let Some(occupant) = quietest.and_then(|(_, id)| open.remove(&id)) else { return false };
        occupant.evict.cancel();
        self.evicted.fetch_add(1, Relaxed);
        true
    }

    pub async fn all_closed(&self) {
        let _ = self.places.acquire_many(self.limit as u32).await;
    }

    pub fn open_count(&self) -> usize {
        self.lock().len()
    }

    pub fn evicted_count(&self) -> u64 {
        self.evicted.load(Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Arc<Occupant>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Place {
    pub fn note_activity(&self) {
        self.occupant.last_active.store(self.connections.accepted.load(Relaxed), Relaxed);
    }

    /// Cancelling this takes the place back.
    pub fn eviction(&self) -> CancellationToken {
        self.occupant.evict.clone()
    }

    /// Runs `work` until it ends or the place is taken back.
    pub async fn hold(&self, work: impl Future<Output = ()>) {
        self.occupant.evict.run_until_cancelled(work).await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.connections.lock().remove(&self.id);
    }
}
