//! DNS over TCP (RFC 7766). A pipelined batch of queries costs one read and one write.

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Handler;
use super::budget::Budget;
use super::connections::{Connections, Place};
use super::counters::Closed;
use super::tcp_buffer::{BufferedSocket, Frame};

/// The time a client has to take its replies and send its next whole query.
/// CoreDNS keeps an idle connection for 10 s, and should be the one to close it.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(15);
/// Nothing tells us when a client has taken what the kernel holds for it, so we look this often.
const RECHECK: Duration = Duration::from_millis(200);
/// After reading and sending this much, a connection lets the others have their turn.
const TURN_BYTES: usize = 8 << 10;

pub(super) async fn accept(
    listener: TcpListener,
    connections: Arc<Connections>,
    budget: Arc<Budget>,
    draining: CancellationToken,
    handler: impl Fn() -> Handler,
) {
    while let Some((socket, peer, place)) =
        draining.run_until_cancelled(connections.accept(&listener)).await
    {
        let draining = draining.child_token();
        let mut connection = Connection {
            socket: BufferedSocket::new(socket, budget.share(place.eviction())),
            client: peer.ip(),
            handler: handler(),
            relays: JoinSet::new(),
            last_query: Instant::now(),
        };
        tokio::spawn(async move {
            let serve = async {
                if let Ok(Some(reason)) = connection.serve(&place, &draining).await {
                    connection.handler.counters.count_closed(reason);
                }
            };
            place.hold(serve).await;
            // The socket must close before its place is given to another.
            drop(connection);
        });
    }
}

struct Connection {
    socket: BufferedSocket,
    client: IpAddr,
    handler: Handler,
    /// The queries that wait for the fallback. Each is a task of its own, so it finishes and frees
    /// its place there even while this client isn't reading.
    relays: JoinSet<Option<Vec<u8>>>,
    last_query: Instant,
}

/// Why a batch of answers ended.
#[derive(PartialEq)]
enum Pause {
    NeedsInput,
    NeedsRoom,
    BadLength,
}

impl Connection {
    /// Answers until the connection ends. Returns the reason if it is we who give up on the client.
    async fn serve(
        &mut self,
        place: &Place,
        draining: &CancellationToken,
    ) -> io::Result<Option<Closed>> {
        let mut drained = pin!(draining.cancelled());
        let mut alarm = pin!(tokio::time::sleep(CLIENT_TIMEOUT));
        let mut may_read = true;
        let mut turn_bytes = 0;
        loop {
            let pause = self.answer_batch(place);
            turn_bytes += self.socket.send()?;
            if pause == Pause::BadLength {
                return Ok(Some(Closed::BadLength));
            }
            let has_unsent = self.socket.has_unsent();
            let is_done =
                !may_read && pause == Pause::NeedsInput && !has_unsent && self.relays.is_empty();
            if is_done {
                self.socket.finish();
            }
            self.socket.trim_and_charge(self.last_query);
            // Replies that the kernel still holds stay in the budget until the client takes them.
            if is_done && !self.socket.is_holding() {
                return Ok(None);
            }
            if turn_bytes >= TURN_BYTES {
                turn_bytes = 0;
                tokio::task::yield_now().await;
            }
            if pause == Pause::NeedsRoom && !has_unsent {
                continue;
            }

            let deadline = self.last_query + CLIENT_TIMEOUT;
            let recheck = self.socket.is_holding().then(|| Instant::now() + RECHECK);
            alarm.as_mut().reset(recheck.unwrap_or(deadline).min(deadline).into());
            let is_idle = may_read && !has_unsent && !self.socket.has_input();
            // How many bytes were read, if it was a read that woke us. `Some(0)` ends the input.
            let read = tokio::select! {
                biased;
                Some(relayed) = self.relays.join_next() => {
                    self.socket.queue(&relayed.ok().flatten().unwrap_or_default());
                    None
                }
                read = self.socket.wait(may_read) => read?,
                // The server is stopping. Take a query that has already arrived, or else end the
                // input.
                () = &mut drained, if is_idle => Some(self.socket.read_now()),
                () = &mut alarm => {
                    if Instant::now() >= deadline {
                        return Ok(Some(Closed::Timeout));
                    }
                    None
                }
            };
            may_read &= read != Some(0);
            turn_bytes += read.unwrap_or(0);
        }
    }

    /// Answers the queries that have arrived whole, while there is room for replies.
    fn answer_batch(&mut self, place: &Place) -> Pause {
        let mut reply = Vec::with_capacity(512);
        let mut has_answered = false;
        let pause = loop {
            if !self.socket.has_room() {
                break Pause::NeedsRoom;
            }
            let query = match self.socket.next_frame() {
                Frame::Query(query) => query,
                Frame::Incomplete => break Pause::NeedsInput,
                Frame::BadLength => break Pause::BadLength,
            };
            let relay = self.handler.handle(query, self.client, &mut reply);
            self.relays.extend(relay.map(|relay| relay.reply()));
            self.socket.queue(&reply);
            has_answered = true;
        };
        if has_answered {
            self.last_query = Instant::now();
            place.note_activity();
        }
        pause
    }
}
