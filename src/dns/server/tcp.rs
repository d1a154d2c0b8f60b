//! DNS over TCP (RFC 7766): hickory's framing and timeout under our own accept loop.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use hickory_proto::op::SerialMessage;
use hickory_server::net::{DnsStreamHandle, tcp};
use hickory_server::server::TimeoutStream;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Handler;
use super::connections::{Connections, Place};
use super::tcp_buffer::BufferedSocket;

/// The time a client has to take its replies and send its next whole query.
/// CoreDNS keeps an idle connection for 10 s, and should be the one to close it.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) async fn accept(
    listener: TcpListener,
    connections: Arc<Connections>,
    draining: CancellationToken,
    handler: impl Fn() -> Handler,
) {
    while let Some((socket, peer, place)) =
        draining.run_until_cancelled(connections.accept(&listener)).await
    {
        let (handler, draining) = (handler(), draining.child_token());
        tokio::spawn(
            async move { place.hold(serve(socket, peer, &place, handler, draining)).await },
        );
    }
}

async fn serve(
    socket: TcpStream,
    peer: SocketAddr,
    place: &Place,
    mut handler: Handler,
    draining: CancellationToken,
) {
    let _ = socket.set_nodelay(true);
    let mid_query = Arc::new(AtomicBool::new(false));
    let socket = BufferedSocket::new(socket, mid_query.clone(), draining);
    let (queries, mut replies) = tcp::TcpStream::from_stream(socket, peer);
    let mut queries = TimeoutStream::new(queries, CLIENT_TIMEOUT);
    // Tasks, so that each gives up its place at the fallback even while the client doesn't read.
    let mut relays = JoinSet::new();
    loop {
        let reply = tokio::select! {
            // The stream takes each reply before it reads on, so its queue fills only if the
            // client has stopped reading.
            biased;
            query = queries.next() => match query {
                Some(Ok(query)) => {
                    mid_query.store(false, Relaxed);
                    place.note_activity();
                    let mut reply = Vec::with_capacity(512);
                    let relay = handler.handle(query.bytes(), peer.ip(), &mut reply);
                    relays.extend(relay.map(|relay| relay.reply()));
                    reply
                }
                Some(Err(error)) if error.kind() == ErrorKind::TimedOut => {
                    return handler.counters.count_timeout();
                }
                Some(Err(_)) => return,
                None => break,
            },
            Some(relayed) = relays.join_next() => relayed.ok().flatten().unwrap_or_default(),
        };
        if !reply.is_empty() && replies.send(SerialMessage::new(reply, peer)).is_err() {
            return;
        }
        // A client that never pauses must not pile up replies that are ready.
        while let Some(relayed) = relays.try_join_next() {
            let Ok(Some(reply)) = relayed else { continue };
            // Each clone of the handle has a place of its own in the queue.
            if replies.clone().send(SerialMessage::new(reply, peer)).is_err() {
                return;
            }
        }
    }
    // No more queries will come, but some may be unanswered. Polling the stream sends.
    while let Some(relayed) = relays.join_next().await {
        let Ok(Some(reply)) = relayed else { continue };
        if replies.send(SerialMessage::new(reply, peer)).is_err() || queries.next().await.is_some()
        {
            return;
        }
    }
}
