//! Linux's `recvmmsg` and `sendmmsg`, with a control message for each datagram.

use std::io;
use std::mem::{size_of, size_of_val, zeroed};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use libc::{
    c_int, cmsghdr, in_pktinfo, in6_pktinfo, iovec, mmsghdr, msghdr, sockaddr_in6, socklen_t,
};
use socket2::Socket;

use crate::dns::server::MAX_QUERY;

pub(super) const BATCH: usize = 64;
/// The largest reply, and the record that didn't fit in it.
const REPLY_CAPACITY: usize = 2048;

/// The one control message that we ask for, laid out as the kernel does.
#[derive(Clone, Copy)]
#[repr(C)]
struct ControlMessage {
    header: cmsghdr,
    info: PacketInfo,
}

#[derive(Clone, Copy)]
#[repr(C)]
union PacketInfo {
    v4: in_pktinfo,
    v6: in6_pktinfo,
}

/// What the kernel fills in for one datagram. Every field is plain integers.
#[repr(C)]
struct Slot {
    /// Also holds the shorter `sockaddr_in`.
    peer: sockaddr_in6,
    control: ControlMessage,
    buffer: iovec,
    query: [u8; MAX_QUERY],
}

/// One worker's buffers for a batch of queries and their replies.
pub struct Datagrams {
    slots: Box<[Slot]>,
    headers: Box<[mmsghdr]>,
    replies: Box<[Vec<u8>]>,
    /// How many slots the last exchange changed. Only those need setting up again.
    used: usize,
}

impl Datagrams {
    pub fn new() -> Self {
        Self {
            // SAFETY: a slot is integers and a raw pointer, for which zero is valid.
            slots: unsafe { Box::new_zeroed_slice(BATCH).assume_init() },
            // SAFETY: as above.
            headers: unsafe { Box::new_zeroed_slice(BATCH).assume_init() },
            replies: (0..BATCH).map(|_| Vec::with_capacity(REPLY_CAPACITY)).collect(),
            used: BATCH,
        }
    }

    /// Waits for datagrams, and sends what `answer` leaves in each reply, unless
    /// that is nothing. Returns how many replies could not be sent.
    #[inline]
    pub fn exchange(
        &mut self,
        socket: &UdpSocket,
        mut answer: impl FnMut(&[u8], Client<'_>, &mut Vec<u8>),
    ) -> io::Result<usize> {
        let received = self.receive(socket)?;
        let mut queued = 0;
        for (index, (slot, reply)) in
            self.slots.iter_mut().zip(&mut self.replies).take(received).enumerate()
        {
            let mut header = self.headers[index];
            let client = Client { slot, header: &header.msg_hdr };
            answer(&slot.query[..MAX_QUERY.min(header.msg_len as usize)], client, reply);
            if reply.is_empty() {
                continue;
            }
            if header.msg_hdr.msg_controllen > 0 {
                slot.control.reply_from_asked_address();
            }
            slot.buffer = iovec { iov_base: reply.as_mut_ptr().cast(), iov_len: reply.len() };
            header.msg_hdr.msg_flags = 0;
            // The headers of the replies are packed at the front, without those that have none.
            self.headers[queued] = header;
            queued += 1;
        }
        Ok(self.send(socket, queued))
    }

    #[inline]
    fn receive(&mut self, socket: &UdpSocket) -> io::Result<usize> {
        for (slot, header) in self.slots.iter_mut().zip(&mut self.headers).take(self.used) {
            slot.buffer = iovec { iov_base: slot.query.as_mut_ptr().cast(), iov_len: MAX_QUERY };
            let header = &mut header.msg_hdr;
            header.msg_name = (&raw mut slot.peer).cast();
            header.msg_namelen = size_of::<sockaddr_in6>() as socklen_t;
            header.msg_iov = &raw mut slot.buffer;
            header.msg_iovlen = 1;
            header.msg_control = (&raw mut slot.control).cast();
            header.msg_controllen = size_of::<ControlMessage>() as _;
        }
        let headers = self.headers.as_mut_ptr();
        // SAFETY: each of the BATCH headers points into its own slot, with true
        // lengths. The slots are boxed, so they haven't moved.
        let received = unsafe {
            libc::recvmmsg(
                socket.as_raw_fd(),
                headers,
                BATCH as _,
                libc::MSG_WAITFORONE as _,
                null_mut(),
            )
        };
        self.used = usize::try_from(received).map_err(|_| io::Error::last_os_error())?;
        Ok(self.used)
    }

    #[inline]
    fn send(&mut self, socket: &UdpSocket, queued: usize) -> usize {
        let mut next = 0;
        let mut unsent = 0;
        while next < queued {
            let rest = &mut self.headers[next..queued];
            // SAFETY: each header points to its slot and its reply, with true
            // lengths, and neither has changed since. We never wait for room,
            // since one unreachable client would then stall the rest.
            let sent = unsafe {
                libc::sendmmsg(
                    socket.as_raw_fd(),
                    rest.as_mut_ptr(),
                    rest.len() as _,
                    libc::MSG_DONTWAIT as _,
                )
            };
            // An error is about the first datagram only, so skip just that one.
            unsent += usize::from(sent < 1);
            next += sent.max(1) as usize;
        }
        unsent
    }
}

/// Who sent one datagram of a batch, and to which of our addresses.
pub struct Client<'a> {
    slot: &'a Slot,
    header: &'a msghdr,
}

impl Client<'_> {
    #[inline]
    pub fn ip(&self) -> IpAddr {
        self.slot.peer_ip()
    }

    /// Both families keep the port in the same place.
    #[inline]
    pub fn port(&self) -> u16 {
        u16::from_be(self.slot.peer.sin6_port)
    }

    /// For a reply that is sent after the batch.
    pub fn return_address(&self) -> ReturnAddress {
        let mut control = self.slot.control;
        let control_len = size_of::<ControlMessage>().min(self.header.msg_controllen as _);
        if control_len > 0 {
            control.reply_from_asked_address();
        }
        let peer_len = self.header.msg_namelen.min(size_of::<sockaddr_in6>() as socklen_t);
        ReturnAddress { peer: self.slot.peer, peer_len, control, control_len }
    }
}

pub struct ReturnAddress {
    peer: sockaddr_in6,
    peer_len: socklen_t,
    control: ControlMessage,
    control_len: usize,
}

impl ReturnAddress {
    /// Never waits.
    pub fn send(&mut self, socket: &UdpSocket, reply: &[u8]) -> io::Result<()> {
        let mut buffer = iovec { iov_base: reply.as_ptr().cast_mut().cast(), iov_len: reply.len() };
        // SAFETY: a `msghdr` is integers and raw pointers, for which zero is valid.
        let mut header: msghdr = unsafe { zeroed() };
        header.msg_name = (&raw mut self.peer).cast();
        header.msg_namelen = self.peer_len;
        header.msg_iov = &raw mut buffer;
        header.msg_iovlen = 1;
        header.msg_control = (&raw mut self.control).cast();
        header.msg_controllen = self.control_len as _;
        // SAFETY: each pointer is to a live value at least as long as its stated length, and the
        // kernel only reads through them.
        let sent = unsafe { libc::sendmsg(socket.as_raw_fd(), &header, libc::MSG_DONTWAIT) };
        if sent < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl Slot {
    #[inline]
    fn peer_ip(&self) -> IpAddr {
        match c_int::from(self.peer.sin6_family) {
            // A `sockaddr_in` keeps its address where a `sockaddr_in6` has the flow label.
            libc::AF_INET => Ipv4Addr::from(self.peer.sin6_flowinfo.to_ne_bytes()).into(),
            _ => self.peer.sin6_addr.s6_addr.into(),
        }
    }
}

impl ControlMessage {
    /// Keeps the address that was asked as the source, and leaves the way out to routing.
    #[inline]
    fn reply_from_asked_address(&mut self) {
        if self.header.cmsg_level == libc::IPPROTO_IP {
            self.info.v4.ipi_ifindex = 0;
            return;
        }
        // SAFETY: both variants are plain integers, and were zeroed at the start.
        let asked = std::net::Ipv6Addr::from(unsafe { self.info.v6.ipi6_addr.s6_addr });
        if !asked.is_unicast_link_local() {
            self.info.v6.ipi6_ifindex = 0;
        }
    }
}

/// On a wildcard socket, asks the kernel which address each datagram was sent to.
pub fn prepare(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    let (level, option) = match address {
        _ if !address.ip().is_unspecified() => return Ok(()),
        SocketAddr::V4(_) => (libc::IPPROTO_IP, libc::IP_PKTINFO),
        SocketAddr::V6(_) => (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO),
    };
    let on: c_int = 1;
    // SAFETY: the value is a live `c_int`, and the length is its size.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            level,
            option,
            (&raw const on).cast(),
            size_of_val(&on) as _,
        )
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
