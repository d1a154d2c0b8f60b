//! Buffers a connection under hickory's framing, which would otherwise make
//! three system calls for each query. Replies go out when the queries that have
//! arrived are used up, so a pipelined batch costs one read and one write.

use std::io::{self, ErrorKind, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use futures_util::{AsyncRead, AsyncWrite};
use hickory_server::net::runtime::{DnsTcpStream, TokioTime};
use socket2::SockRef;
use tokio::io::{AsyncRead as _, AsyncWrite as _, ReadBuf};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

const READ_BYTES: usize = 4096;
/// With this much unsent, we stop reading until the client takes it.
const UNSENT_BYTES: usize = 16 << 10;

pub struct BufferedSocket {
    socket: TcpStream,
    input: Box<[u8]>,
    unread: std::ops::Range<usize>,
    unsent: Vec<u8>,
    /// Set here when part of a query is handed on; cleared by whoever gets the whole.
    mid_query: Arc<AtomicBool>,
    draining: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl BufferedSocket {
    pub fn new(socket: TcpStream, mid_query: Arc<AtomicBool>, draining: CancellationToken) -> Self {
        let (input, draining) = (vec![0; READ_BYTES].into(), Box::pin(draining.cancelled_owned()));
        Self { socket, input, unread: 0..0, unsent: Vec::new(), mid_query, draining }
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(cx, &self.unsent))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                sent => drop(self.unsent.drain(..sent)),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Reads more, or reports the end of input once a drain finds no query in flight.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut input = ReadBuf::new(&mut self.input);
        if Pin::new(&mut self.socket).poll_read(cx, &mut input)?.is_ready() {
            return Poll::Ready(Ok(input.filled().len()));
        }
        if self.mid_query.load(Relaxed) {
            return Poll::Pending;
        }
        ready!(self.draining.as_mut().poll(cx));
        // The kernel may hold a query that tokio hasn't noticed yet.
        Poll::Ready(Ok((&*SockRef::from(&self.socket)).read(&mut self.input).unwrap_or(0)))
    }
}

impl AsyncRead for BufferedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        // Only a message of no bytes asks for none. That ends the connection.
        if this.unread.is_empty() || out.is_empty() {
            ready!(this.poll_send(cx))?;
        }
        if this.unread.is_empty() && !out.is_empty() {
            this.unread = 0..ready!(this.poll_fill(cx))?;
        }
        let len = (&this.input[this.unread.clone()]).read(out)?;
        this.unread.start += len;
        this.mid_query.store(true, Relaxed);
        Poll::Ready(Ok(len))
    }
}

impl AsyncWrite for BufferedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if this.unsent.len() >= UNSENT_BYTES {
            ready!(this.poll_send(cx))?;
        }
        this.unsent.extend_from_slice(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    /// Put off until the next read that would have to wait.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll_send(cx)
    }
}

impl DnsTcpStream for BufferedSocket {
    type Time = TokioTime;
}
