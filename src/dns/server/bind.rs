//! Ports are claimed at start, so that a clash shows at once, and opened only
//! after the first sync. Until then a forwarder finds them closed and moves on.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use anyhow::{Result, anyhow};
use socket2::{Domain, Socket, Type};
use tokio::net::TcpListener;

const DNS_FLAG: &str = "--listen";
const TCP_BACKLOG: i32 = 4096;
/// Fixed sizes keep the kernel from growing each connection's buffers to megabytes. Linux doubles
/// both, for its own bookkeeping. The largest reply fits the send buffer.
const TCP_SEND_BYTES: usize = 64 << 10;
const TCP_RECEIVE_BYTES: usize = 16 << 10;
/// Room for a burst. The kernel caps it at `net.core.rmem_max`.
const UDP_BUFFER_BYTES: usize = 4 << 20;

pub struct Reserved {
    pub address: SocketAddr,
    v6_only: bool,
    /// Bound, but not listening.
    tcp: Socket,
}

/// Claims the DNS ports without opening them.
pub fn reserve(addresses: &[SocketAddr]) -> Result<Vec<Reserved>> {
    let reserve_one = |&address: &SocketAddr| {
        // `[::]` takes IPv4 too, unless that is listed by itself.
        let v6_only =
            addresses.iter().any(|other| other.is_ipv4() && other.port() == address.port());
        let reserved = Reserved::new(address, v6_only)?;
        // Bind the UDP port once without SO_REUSEPORT, to see that it is free. The workers set that
        // option, and would silently share the port with another server that does.
        socket(reserved.address, Type::DGRAM, v6_only)?.bind(&reserved.address.into())?;
        Ok(reserved)
    };
    addresses
        .iter()
        .map(|a| reserve_one(a).map_err(|error| bind_error(*a, DNS_FLAG, &error)))
        .collect()
}

/// Opens a TCP port at once.
pub fn listen(address: SocketAddr, flag: &str) -> Result<TcpListener> {
    Reserved::new(address, false)
        .and_then(Reserved::listen)
        .map_err(|error| bind_error(address, flag, &error))
}

fn bind_error(address: SocketAddr, flag: &str, error: &io::Error) -> anyhow::Error {
    let fix = match error.kind() {
        ErrorKind::AddrInUse => "stop what uses that port, or choose another",
        ErrorKind::PermissionDenied => "grant CAP_NET_BIND_SERVICE, or choose a port above 1023",
        _ => "choose an address of this host",
    };
    anyhow!("can't listen on {address}: {error}; {fix} with {flag}")
}

fn socket(address: SocketAddr, kind: Type, v6_only: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(v6_only)?;
    }
    Ok(socket)
}

impl Reserved {
    fn new(address: SocketAddr, v6_only: bool) -> io::Result<Self> {
        let tcp = match socket(address, Type::STREAM, v6_only) {
            // On a host without IPv6, "every address" is every IPv4 address.
            Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED && !v6_only => {
                return Self::new((Ipv4Addr::UNSPECIFIED, address.port()).into(), false);
            }
            result => result?,
        };
        tcp.set_reuse_address(true)?;
        tcp.bind(&address.into())?;
        let address = tcp.local_addr()?.as_socket().unwrap_or(address);
        Ok(Self { address, v6_only, tcp })
    }

    /// One more of the sockets that share the port.
    pub(super) fn open_udp(&self) -> Result<UdpSocket> {
        let open = || {
            let socket = socket(self.address, Type::DGRAM, self.v6_only)?;
            socket.set_reuse_port(true)?;
            // Some systems refuse a size that Linux would cap. The default will do there.
            let _ = socket.set_recv_buffer_size(UDP_BUFFER_BYTES);
            let _ = socket.set_send_buffer_size(UDP_BUFFER_BYTES);
            #[cfg(target_os = "linux")]
            super::sys::datagrams::prepare(&socket, self.address)?;
            socket.bind(&self.address.into())?;
            Ok(socket.into())
        };
        open().map_err(|error| bind_error(self.address, DNS_FLAG, &error))
    }

    pub(super) fn open_tcp(self) -> Result<TcpListener> {
        let address = self.address;
        // Connections inherit these, even while they wait to be accepted.
        let _ = self.tcp.set_send_buffer_size(TCP_SEND_BYTES);
        let _ = self.tcp.set_recv_buffer_size(TCP_RECEIVE_BYTES);
        self.listen().map_err(|error| bind_error(address, DNS_FLAG, &error))
    }

    fn listen(self) -> io::Result<TcpListener> {
        self.tcp.set_nonblocking(true)?;
        self.tcp.listen(TCP_BACKLOG)?;
        TcpListener::from_std(self.tcp.into())
    }
}
