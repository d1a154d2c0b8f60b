//! One fallback server: what we know of it, and how to ask it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hickory_proto::op::{DnsResponse, Message};
use hickory_server::net::NetError;

use super::tree::Tree;
use crate::dns::client;
use crate::dns::wire::{MAX_UDP_REPLY, Transport};

/// As long as CoreDNS's `forward` waits for us.
pub const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Upstream {
    pub address: SocketAddr,
    is_down: AtomicBool,
    /// By `Tree`: whether it sends such names back to us.
    loops: [AtomicBool; 2],
}

impl Upstream {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, is_down: AtomicBool::new(false), loops: Default::default() }
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Relaxed)
    }

    /// Returns whether that is a change.
    pub fn set_down(&self, is_down: bool) -> bool {
        self.is_down.swap(is_down, Relaxed) != is_down
    }

    pub fn loops_for(&self, tree: Tree) -> bool {
        self.loops[tree as usize].load(Relaxed)
    }

    /// Returns whether that is a change.
    pub fn set_loops_for(&self, tree: Tree, loops: bool) -> bool {
        self.loops[tree as usize].swap(loops, Relaxed) != loops
    }

    /// Why it can't be used, if it can't.
    pub fn failure(&self) -> Option<&'static str> {
        if self.loops_for(Tree::Services) || self.loops_for(Tree::Reverse) {
            Some("it sends our queries back to us")
        } else {
            self.is_down().then_some("it doesn't answer")
        }
    }

    pub async fn ask(
        &self,
        query: &Message,
        transport: Transport,
    ) -> Result<DnsResponse, NetError> {
        let mut query = query.clone();
        // The client chose its ID, so it is no guard against a forged reply.
        query.metadata.id = fastrand::u16(..);
        if let Some(edns) = &mut query.edns {
            edns.set_max_payload(edns.max_payload().min(MAX_UDP_REPLY));
        }
        client::exchange(self.address, query, transport, TIMEOUT).await
    }
}
