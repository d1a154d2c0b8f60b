//! UDP through hickory-server's listener, which runs wherever tokio does. It receives each
//! datagram, decodes it, and calls us in a task of its own.
//!
//! A datagram that it can't decode never reaches us, so that one is neither counted nor logged, and
//! its FORMERR is hickory's. On a wildcard socket the system chooses a reply's source address.

use std::net::UdpSocket;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::BoxFuture;
use hickory_proto::op::{Header, HeaderCounts, Metadata};
use hickory_server::Server;
use hickory_server::net::runtime::Time;
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use tracing::error;

use super::handler::Handler;
use crate::util::health::Pulse;

/// Call it inside the runtime that is to run the listener.
pub(super) fn spawn(socket: Arc<UdpSocket>, handler: Handler, pulse: Pulse) -> Result<()> {
    socket.set_nonblocking(true)?;
    let receiver = tokio::net::UdpSocket::from_std(socket.try_clone()?)?;
    let mut server = Server::new(Replier { socket, handler });
    server.register_socket(receiver);
    tokio::spawn(async move {
        tokio::select! {
            () = pulse.keep_beating() => {}
            // The beats end with the listener, which fails the health check.
            Err(error) = server.block_until_done() => error!(%error, "can't receive UDP queries"),
        }
    });
    Ok(())
}

struct Replier {
    socket: Arc<UdpSocket>,
    handler: Handler,
}

impl Replier {
    /// Sends the reply itself, since hickory's `ResponseHandler` takes only records. It would
    /// compress and truncate them in its own way, and a reply could then differ from our loop's.
    async fn reply(&self, request: &Request) {
        let client = request.src();
        let mut reply = Vec::with_capacity(512);
        if let Some(relay) = self.handler.handle(request.as_slice(), client.ip(), &mut reply) {
            reply = relay.reply().await.unwrap_or_default();
        }
        // We never wait for room, since waiting replies would pile up without a limit.
        if !reply.is_empty() && self.socket.send_to(&reply, client).is_err() {
            self.handler.counters.count_unsent(1);
        }
    }
}

impl RequestHandler for Replier {
    /// The trait declares an `async fn` through the `async_trait` macro, which expands to this.
    fn handle_request<'this, 'request, 'future, R, T>(
        &'this self,
        request: &'request Request,
        _: R,
    ) -> BoxFuture<'future, ResponseInfo>
    where
        R: ResponseHandler + 'future,
        T: Time + 'future,
        'this: 'future,
        'request: 'future,
    {
        Box::pin(async move {
            self.reply(request).await;
            // The trait wants a header back, which the listener doesn't read.
            let metadata = Metadata::response_from_request(&request.metadata);
            Header { metadata, counts: HeaderCounts::default() }.into()
        })
    }
}
