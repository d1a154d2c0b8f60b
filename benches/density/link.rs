//! A client's socket, batched so that it costs less than any server's.

use std::io::{ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant, SystemTime};

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, MultiHeaders, RecvMsg, SockaddrIn, recvmmsg,
    sendmmsg, sendmsg, setsockopt, sockopt,
};
use nix::sys::time::TimeSpec;
use socket2::{Domain, SockRef, Socket, Type};

use crate::servers::CLIENT;

const BATCH: usize = 64;
const DATAGRAM: usize = 1232;

/// Takes a reply, and when it arrived.
pub type OnReply<'a> = &'a mut dyn FnMut(&[u8], Instant);

pub trait Link {
    /// The queries are `length` bytes each, end to end.
    fn send(&mut self, queries: &[u8], length: usize);

    /// Takes what has arrived. `false` if the server closed the connection, and we made another.
    fn receive(&mut self, on_reply: OnReply<'_>) -> bool;

    /// Returns after `limit`, or earlier if it must take a reply to know its time.
    fn wait(&self, limit: Duration);
}

pub struct Udp {
    socket: UdpSocket,
    headers: MultiHeaders<SockaddrIn>,
    buffers: Box<[[u8; DATAGRAM]; BATCH]>,
}

impl Udp {
    pub fn bind(addr: SocketAddr) -> Self {
        let socket = UdpSocket::bind(addr).unwrap();
        SockRef::from(&socket).set_recv_buffer_size(4 << 20).unwrap();
        Self {
            socket,
            headers: MultiHeaders::preallocate(BATCH, None),
            buffers: Box::new([[0; _]; _]),
        }
    }

    pub fn connect(server: SocketAddr) -> Self {
        let link = Self::bind((CLIENT, 0).into());
        link.socket.connect(server).unwrap();
        link
    }

    /// The kernel notes when each reply arrives, so the generator can sleep until its next send.
    pub fn with_timestamps(server: SocketAddr) -> Self {
        let link = Self::connect(server);
        setsockopt(&link.socket, sockopt::ReceiveTimestampns, &true).unwrap();
        Self { headers: MultiHeaders::preallocate(BATCH, Some(nix::cmsg_space!(TimeSpec))), ..link }
    }

    /// How many came, and each one's length and what `detail` finds in it.
    fn receive_batch<T: Copy>(
        &mut self,
        flags: MsgFlags,
        detail: impl Fn(&RecvMsg<'_, '_, SockaddrIn>) -> Option<T>,
    ) -> (usize, [usize; BATCH], [Option<T>; BATCH]) {
        let mut slices = self.buffers.each_mut().map(|buffer| [IoSliceMut::new(buffer)]);
        let received =
            recvmmsg(self.socket.as_raw_fd(), &mut self.headers, &mut slices, flags, None);
        let mut count = 0;
        let mut lengths = [0; BATCH];
        let mut details = [None; BATCH];
        for message in received.into_iter().flatten() {
            lengths[count] = message.bytes;
            details[count] = detail(&message);
            count += 1;
        }
        (count, lengths, details)
    }

    /// The floor: sends each datagram back as a reply, with two system calls for a batch.
    pub fn echo(mut self) -> ! {
        let mut headers = MultiHeaders::preallocate(BATCH, None);
        loop {
            let (count, lengths, senders) =
                self.receive_batch(MsgFlags::MSG_WAITFORONE, |message| message.address);
            self.buffers[..count].iter_mut().for_each(|buffer| buffer[2] |= 0x80);
            let replies: [_; BATCH] =
                std::array::from_fn(|n| [IoSlice::new(&self.buffers[n][..lengths[n]])]);
            let socket = self.socket.as_raw_fd();
            let _ = sendmmsg(
                socket,
                &mut headers,
                &replies[..count],
                &senders[..count],
                [],
                MsgFlags::empty(),
            );
        }
    }
}

impl Link for Udp {
    /// The kernel cuts them apart, so the server gets ordinary datagrams.
    fn send(&mut self, queries: &[u8], length: usize) {
        let segments = [ControlMessage::UdpGsoSegments(&(length as u16))];
        let socket = self.socket.as_raw_fd();
        sendmsg::<()>(socket, &[IoSlice::new(queries)], &segments, MsgFlags::empty(), None)
            .unwrap();
    }

    fn receive(&mut self, on_reply: OnReply<'_>) -> bool {
        let (count, lengths, stamps) = self.receive_batch(MsgFlags::MSG_DONTWAIT, |message| {
            let ControlMessageOwned::ScmTimestampns(at) = message.cmsgs().ok()?.next()? else {
                return None;
            };
            Some(SystemTime::UNIX_EPOCH + Duration::from(at))
        });
        let clock = SystemTime::now();
        let now = Instant::now();
        for n in 0..count {
            let age = stamps[n].and_then(|at| clock.duration_since(at).ok()).unwrap_or_default();
            on_reply(&self.buffers[n][..lengths[n]], now - age);
        }
        true
    }

    fn wait(&self, limit: Duration) {
        std::thread::sleep(limit);
    }
}

pub struct Tcp {
    stream: TcpStream,
    server: SocketAddr,
    unsent: Vec<u8>,
    unread: Vec<u8>,
}

impl Tcp {
    pub fn connect(server: SocketAddr) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((CLIENT, 0)).into()).unwrap();
        socket.connect(&server.into()).unwrap();
        let stream = TcpStream::from(socket);
        stream.set_nodelay(true).and(stream.set_nonblocking(true)).unwrap();
        Self { stream, server, unsent: Vec::new(), unread: Vec::new() }
    }

    fn flush(&mut self) {
        if !self.unsent.is_empty() {
            let sent = self.stream.write(&self.unsent).unwrap_or(0);
            self.unsent.drain(..sent);
        }
    }
}

impl Link for Tcp {
    fn send(&mut self, queries: &[u8], length: usize) {
        for query in queries.chunks(length) {
            self.unsent.extend((length as u16).to_be_bytes());
            self.unsent.extend_from_slice(query);
        }
        self.flush();
    }

    fn wait(&self, limit: Duration) {
        let _ = ppoll(
            &mut [PollFd::new(self.stream.as_fd(), PollFlags::POLLIN)],
            Some(limit.into()),
            None,
        );
    }

    fn receive(&mut self, on_reply: OnReply<'_>) -> bool {
        self.flush();
        // It ends without an error only at the end of the stream.
        let is_open = self
            .stream
            .read_to_end(&mut self.unread)
            .is_err_and(|e| e.kind() == ErrorKind::WouldBlock);
        // A delayed ACK would stall a server that doesn't set NODELAY.
        let _ = SockRef::from(&self.stream).set_tcp_quickack(true);
        let mut rest = &self.unread[..];
        let now = Instant::now();
        while let Some((length, body)) = rest.split_first_chunk()
            && let Some((reply, after)) = body.split_at_checked(u16::from_be_bytes(*length).into())
        {
            on_reply(reply, now);
            rest = after;
        }
        self.unread.drain(..self.unread.len() - rest.len());
        if !is_open {
            *self = Self::connect(self.server);
        }
        is_open
    }
}
