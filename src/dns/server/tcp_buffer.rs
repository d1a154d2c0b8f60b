//! One connection's bytes: framing (RFC 1035 §4.2.2), and the memory that they take.
//!
//! The buffers hold only what has arrived or is unsent, so an idle connection has none, and the
//! length that a client declares allocates nothing.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;

use super::budget::Share;
use super::{MAX_QUERY, sys};

const READ_BYTES: usize = 4096;
/// With this much unsent, we answer no more until the client takes it.
const UNSENT_BYTES: usize = 16 << 10;
/// A connection that holds no more than this stays out of the budget, and so takes no lock.
const ALLOWANCE: usize = 2048;

pub struct BufferedSocket {
    socket: TcpStream,
    input: Vec<u8>,
    /// How much of `input` has been handed on as queries.
    taken: usize,
    unsent: Vec<u8>,
    /// Bytes sent since the kernel was last asked what it holds.
    unmeasured: usize,
    share: Share,
}

/// What the input starts with.
pub enum Frame<'a> {
    Query(&'a [u8]),
    Incomplete,
    /// It declares no bytes, or more than a query may have.
    BadLength,
}

impl BufferedSocket {
    pub fn new(socket: TcpStream, share: Share) -> Self {
        let _ = socket.set_nodelay(true);
        Self { socket, input: Vec::new(), taken: 0, unsent: Vec::new(), unmeasured: 0, share }
    }

    #[inline]
    pub fn next_frame(&mut self) -> Frame<'_> {
        let Some((length, rest)) = self.input[self.taken..].split_first_chunk() else {
            return Frame::Incomplete;
        };
        let length = usize::from(u16::from_be_bytes(*length));
        if !(1..=MAX_QUERY).contains(&length) {
            return Frame::BadLength;
        }
        let Some(query) = rest.get(..length) else { return Frame::Incomplete };
        self.taken += 2 + length;
        Frame::Query(query)
    }

    /// Adds a reply, after its length, to what is unsent. An empty one stands for no reply.
    #[inline]
    pub fn queue(&mut self, reply: &[u8]) {
        if let Ok(length @ 1..) = u16::try_from(reply.len()) {
            self.unsent.reserve(2 + reply.len());
            self.unsent.extend_from_slice(&length.to_be_bytes());
            self.unsent.extend_from_slice(reply);
        }
    }

    pub fn has_room(&self) -> bool {
        self.unsent.len() < UNSENT_BYTES
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn has_input(&self) -> bool {
        self.taken < self.input.len()
    }

    /// Whether the connection has enough buffered, here or in the kernel, to be charged to the
    /// budget.
    pub fn is_holding(&self) -> bool {
        self.share.is_holding()
    }

    /// Sends what the kernel takes without waiting, and returns how much that was.
    pub fn send(&mut self) -> io::Result<usize> {
        let mut sent = 0;
        while sent < self.unsent.len() {
            match self.socket.try_write(&self.unsent[sent..]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(more) => sent += more,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        self.unsent.drain(..sent);
        self.unmeasured += sent;
        Ok(sent)
    }

    /// Frees what has been used up, and charges the rest to the budget, with the kernel's part.
    pub fn trim_and_charge(&mut self, last_progress: Instant) {
        self.input.drain(..self.taken);
        self.taken = 0;
        self.input.shrink_to_fit();
        self.unsent.shrink_to_fit();
        let ours = self.input.len() + self.unsent.len();
        // Asking the kernel is a system call, so it is skipped while we know that the allowance
        // isn't used up.
        if self.is_holding() || self.has_unsent() || ours + self.unmeasured > ALLOWANCE {
            self.unmeasured = 0;
            let total = ours + sys::socket_memory(&self.socket).queued_bytes;
            self.share.hold(if total > ALLOWANCE { total } else { 0 }, last_progress);
        }
    }

    /// Waits for room to send, if anything is unsent, and otherwise for input, if `may_read`.
    /// Returns how many bytes were read, where `Some(0)` is the end of the input.
    pub async fn wait(&mut self, may_read: bool) -> io::Result<Option<usize>> {
        poll_fn(|cx| {
            if self.has_unsent() {
                return self.socket.poll_write_ready(cx).map_ok(|()| None);
            }
            if !may_read {
                return Poll::Pending;
            }
            let mut space = [MaybeUninit::uninit(); READ_BYTES];
            let mut space = ReadBuf::uninit(&mut space);
            ready!(Pin::new(&mut self.socket).poll_read(cx, &mut space))?;
            self.input.extend_from_slice(space.filled());
            Poll::Ready(Ok(Some(space.filled().len())))
        })
        .await
    }

    /// Asks the kernel itself, which may hold a query that tokio hasn't noticed yet.
    pub fn read_now(&mut self) -> usize {
        let mut space = [0; READ_BYTES];
        let length = (&*SockRef::from(&self.socket)).read(&mut space).unwrap_or(0);
        self.input.extend_from_slice(&space[..length]);
        length
    }

    /// Tells the client that no more replies will come, and gives up any unfinished query.
    pub fn finish(&mut self) {
        self.taken = self.input.len();
        let _ = SockRef::from(&self.socket).shutdown(Shutdown::Write);
    }
}

impl Drop for BufferedSocket {
    fn drop(&mut self) {
        // After a plain close the kernel would keep the unsent replies for minutes, outside the
        // budget. A reset frees them.
        if self.is_holding() {
            let _ = SockRef::from(&self.socket).set_linger(Some(Duration::ZERO));
        }
    }
}
