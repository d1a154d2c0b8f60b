//! The packet core without sockets, for this repository's benchmarks, tests and
//! fuzz targets. It is not a stable interface.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use clap::{Args, FromArgMatches};
use hickory_proto::op::{Message, Query};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder};
use tokio::time::Instant;

use crate::cli::config::ServeArgs;
use crate::dns::wire::{Responder, parse};
use crate::ingest::cluster::{ListItems, ListReader};
use crate::ingest::decode::{Format, decode, decode_as};
use crate::ingest::files;
use crate::model::event::{Batch, Coverage, Event};
use crate::model::object::Kind;
use crate::zone::{Writer, Zone};

pub use crate::cli::commands::command_line;
pub use crate::dns::wire::Transport;

pub struct Core {
    pub(crate) responder: Responder,
    pub(crate) writer: Writer,
}

impl Core {
    /// `objects` is YAML or JSON, and `flags` are those of `slicedns serve`.
    pub fn new(objects: &str, flags: &[&str]) -> anyhow::Result<Self> {
        let mut core = Self::unsynced(flags, vec![Coverage::Snapshot])?;
        core.feed(0, files::as_list(files::parse(objects)?));
        Ok(core)
    }

    /// Empty, and serving nothing until [`Self::finish_list`].
    pub fn listing(flags: &[&str]) -> anyhow::Result<Self> {
        let mut core = Self::unsynced(flags, vec![Coverage::Snapshot])?;
        core.feed(0, vec![Event::Reset]);
        Ok(core)
    }

    /// Takes one object's JSON, as from a list or a watch.
    pub fn receive(&mut self, kind: &str, json: &[u8]) {
        self.feed(0, vec![Event::Apply(decode(kind_named(kind), json))]);
    }

    pub fn finish_list(&mut self) {
        self.feed(0, vec![Event::Listed { version: 0 }]);
    }

    pub(crate) fn unsynced(flags: &[&str], feeds: Vec<Coverage>) -> anyhow::Result<Self> {
        let command = ServeArgs::augment_args(clap::Command::new("serve").no_binary_name(true));
        let args = ServeArgs::from_arg_matches(&command.try_get_matches_from(flags)?)?;
        let zone = Arc::new(Zone::default());
        Ok(Self {
            writer: Writer::new(zone.clone(), args.names.rules(), feeds),
            responder: args.responder(zone.clone()),
        })
    }

    /// Applies `events`, and publishes them all.
    pub(crate) fn feed(&mut self, feed: usize, events: Vec<Event>) {
        self.writer.apply(Batch { feed, events, received: Instant::now() });
        self.writer.publish(Instant::now());
        while let Some(due) = self.writer.next_due() {
            self.writer.publish(due);
        }
    }

    /// Leaves `reply` empty if none is due.
    #[inline]
    pub fn respond(&self, query: &[u8], transport: Transport, reply: &mut Vec<u8>) {
        self.responder.respond(query, IpAddr::V4(Ipv4Addr::LOCALHOST), transport, reply);
    }

    /// Panics unless the replies to `query` are valid messages that fit, and echo it.
    pub fn assert_replies_well(&self, query: &[u8]) {
        let mut bytes = Vec::new();
        for transport in [Transport::Udp, Transport::Tcp] {
            self.respond(query, transport, &mut bytes);
            assert_eq!(bytes.is_empty(), query.len() < 12 || query[2] >= 0x80, "{query:02x?}");
            if bytes.is_empty() {
                continue;
            }
            let reply = Message::from_vec(&bytes).unwrap_or_else(|e| panic!("{e}: {query:02x?}"));
            assert_eq!(bytes[..2], query[..2]);
            let question = first_question(query);
            assert_eq!(reply.queries, question.as_slice(), "{query:02x?}");
            assert!(question.is_none_or(|asked| asked.name.eq_case(&reply.queries[0].name)));
            let mut limit = 512;
            if let Some(asked) = parse::message(query) {
                assert_eq!(reply.edns.is_some(), asked.edns.is_some(), "{query:02x?}");
                limit = match transport {
                    Transport::Udp => asked.max_payload().min(1232),
                    Transport::Tcp => u16::MAX,
                };
            }
            assert!(bytes.len() <= limit.into(), "{query:02x?}");
        }
    }
}

/// Read by itself, since the rest of `query` may be malformed.
fn first_question(query: &[u8]) -> Option<Query> {
    let mut decoder = BinDecoder::new(query);
    decoder.read_slice(12).ok()?;
    Query::read(&mut decoder).ok().filter(|_| query[4..6] != [0, 0])
}

/// Panics unless our parser and hickory-proto read `packet` alike.
pub fn assert_parsers_agree(packet: &[u8]) {
    assert_eq!(parse::parse(packet), parse::parse_with_hickory(packet), "{packet:02x?}");
}

/// The items of a JSON list that arrives in `chunks`, and the list without them.
pub fn split_list<'a>(
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Option<(Vec<Vec<u8>>, Vec<u8>)> {
    let mut splitter = ListItems::default();
    let mut items = Vec::new();
    for chunk in chunks {
        splitter.push(chunk, |item| items.push(item.to_vec())).ok()?;
    }
    Some((items, splitter.envelope().to_vec()))
}

/// What we make of each object in a list of the API server's that arrives in `chunks`, in words,
/// and the list's version. `None` if the list is refused.
pub fn read_list<'a>(
    kind: &str,
    is_protobuf: bool,
    chunks: impl IntoIterator<Item = &'a [u8]>,
) -> Option<(Vec<String>, u64)> {
    let format = if is_protobuf { Format::Protobuf } else { Format::Json };
    let mut reader = ListReader::new(format);
    let mut objects = Vec::new();
    for chunk in chunks {
        let describe = |item: &[u8]| format!("{:?}", decode_as(kind_named(kind), format, item));
        reader.push(chunk, |item| objects.push(describe(item))).ok()?;
    }
    Some((objects, reader.position().ok()?.version().ok()?))
}

fn kind_named(name: &str) -> Kind {
    match name {
        "Service" => Kind::Service,
        "Pod" => Kind::Pod,
        _ => Kind::EndpointSlice,
    }
}
