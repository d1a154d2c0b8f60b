//! A DNS client whose questions and answers are text.
//!
//! A question is a name and a type, `web.shop.svc.cluster.local A`; an address stands
//! for its reverse name, `10.0.0.1 PTR`. An answer is zone text with one record to a
//! line, or else one word: `NODATA`, `NXDOMAIN`, `REFUSED`, `SERVFAIL`.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, Record};
use socket2::{Domain, Socket, Type};

use super::wait;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
enum Transport {
    Udp,
    Tcp,
}

#[derive(Clone, Copy, Debug)]
pub struct Dns {
    server: SocketAddr,
    source: IpAddr,
    transport: Transport,
}

impl Dns {
    pub fn udp(server: SocketAddr) -> Self {
        let source = match server {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        Self { server, source, transport: Transport::Udp }
    }

    pub fn tcp(server: SocketAddr) -> Self {
        Self { transport: Transport::Tcp, ..Self::udp(server) }
    }

    /// Sends from another local address, such as 127.0.0.2.
    pub fn sending_from(self, source: impl Into<IpAddr>) -> Self {
        Self { source: source.into(), ..self }
    }

    /// Asks once, and requires these records in any order.
    #[track_caller]
    pub fn expect(&self, question: &str, expected: &str) {
        if let Err(mismatch) = self.check(question, expected) {
            panic!("{question} from {self}: {mismatch}");
        }
    }

    /// Asks until the answer is these records, in any order.
    #[track_caller]
    pub fn eventually(&self, question: &str, expected: &str) {
        wait::until(&format!("{question} from {self}"), || self.check(question, expected));
    }

    #[track_caller]
    pub fn ask(&self, question: &str) -> Reply {
        match self.try_ask(question) {
            Ok(reply) => reply,
            Err(error) => panic!("{question} from {self}: {error}"),
        }
    }

    pub fn try_ask(&self, question: &str) -> io::Result<Reply> {
        self.exchange(&query(question))
    }

    /// Sends any message. A truncated reply is returned as it is.
    pub fn exchange(&self, query: &Message) -> io::Result<Reply> {
        let reply = match self.transport {
            Transport::Udp => {
                let socket = UdpSocket::bind((self.source, 0))?;
                socket.connect(self.server)?;
                socket.set_read_timeout(Some(TIMEOUT))?;
                socket.send(&query.to_vec().map_err(io::Error::other)?)?;
                let mut buffer = vec![0; usize::from(u16::MAX)];
                let length = socket.recv(&mut buffer)?;
                Reply::parse(&buffer[..length])?
            }
            Transport::Tcp => {
                let mut connection = self.connect()?;
                connection.send(std::slice::from_ref(query))?;
                connection.receive()?
            }
        };
        if reply.message.metadata.id != query.metadata.id {
            return Err(io::Error::other("the reply has another query's ID"));
        }
        Ok(reply)
    }

    /// Opens a TCP connection that can carry many queries.
    pub fn connect(&self) -> io::Result<Connection> {
        let socket = Socket::new(Domain::for_address(self.server), Type::STREAM, None)?;
        socket.bind(&SocketAddr::new(self.source, 0).into())?;
        socket.connect_timeout(&self.server.into(), TIMEOUT)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        Ok(Connection(socket.into()))
    }

    fn check(&self, question: &str, expected: &str) -> Result<(), String> {
        let reply = self.try_ask(question).map_err(|error| error.to_string())?;
        let expected = normalize(expected);
        let got = normalize(&reply.to_string());
        if expected == got {
            Ok(())
        } else {
            Err(format!("expected\n{expected}\nbut got\n{got}\n"))
        }
    }
}

impl fmt::Display for Dns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} over {:?}", self.server, self.transport)
    }
}

pub struct Connection(pub TcpStream);

impl Connection {
    /// Sends the queries in one write, without waiting for replies.
    pub fn send(&mut self, queries: &[Message]) -> io::Result<()> {
        self.0.write_all(&queries.iter().flat_map(framed).collect::<Vec<_>>())
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        let mut length = [0; 2];
        self.0.read_exact(&mut length)?;
        let mut bytes = vec![0; u16::from_be_bytes(length).into()];
        self.0.read_exact(&mut bytes)?;
        Reply::parse(&bytes)
    }
}

/// Displays as the answer section in wire order, or as one word if there is none.
#[derive(Debug)]
pub struct Reply {
    pub message: Message,
}

impl Reply {
    fn parse(bytes: &[u8]) -> io::Result<Self> {
        Ok(Self { message: Message::from_vec(bytes).map_err(io::Error::other)? })
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let answers = self.message.answers.iter().map(Record::to_string);
        let status = match self.message.metadata.response_code {
            ResponseCode::NoError if self.message.answers.is_empty() => Some("NODATA".to_owned()),
            ResponseCode::NoError => None,
            code => Some(format!("{code:?}").to_uppercase()),
        };
        let truncated = self.message.metadata.truncation.then(|| "TRUNCATED".to_owned());
        let lines: Vec<_> = status.into_iter().chain(truncated).chain(answers).collect();
        f.write_str(&lines.join("\n"))
    }
}

/// Runs `steps` while another thread asks a question, which must always get this answer.
pub fn while_asking(clients: &[Dns], question: &str, expected: &str, steps: impl FnOnce()) {
    std::thread::scope(|scope| {
        let (_running, stopped) = mpsc::channel::<()>();
        scope.spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout) {
                clients.iter().for_each(|dns| dns.expect(question, expected));
            }
        });
        steps();
    });
}

/// The query that a stub resolver with EDNS would send for a question.
pub fn query(question: &str) -> Message {
    let (name, record_type) = question.split_once(' ').expect("a name and a type");
    let name = match name.parse::<IpAddr>() {
        Ok(address) => Name::from(address),
        // Raw labels keep their case, and may be ones that no hostname has.
        Err(_) => {
            Name::from_labels(name.split_terminator('.').map(str::as_bytes)).expect("a DNS name")
        }
    };
    let mut edns = Edns::new();
    edns.set_max_payload(1232);
    let mut message = Message::query();
    message.metadata.recursion_desired = true;
    message
        .add_query(Query::query(name, record_type.parse().expect("a record type")))
        .set_edns(edns);
    message
}

/// A message as it is sent over TCP.
pub fn framed(message: &Message) -> Vec<u8> {
    let bytes = message.to_vec().expect("encode a message");
    let length = u16::try_from(bytes.len()).expect("a message that fits a frame");
    [&length.to_be_bytes()[..], &bytes].concat()
}

/// Sorted lines with single spaces, so that zone text can be indented and aligned.
fn normalize(text: &str) -> String {
    let mut lines: Vec<_> = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|line| !line.is_empty())
        .collect();
    lines.sort();
    lines.join("\n")
}
