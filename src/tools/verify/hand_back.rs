//! When a replica that has lost the API server gives its names back to the cluster's DNS.
//!
//! In an outage of the API server, CoreDNS has no news either, and our last answers are better than
//! its own. If only the replica is cut off, CoreDNS's become the newer. Its SOA record tells the two
//! cases apart, since the serial is the time at which it last got a change to a Service or a slice.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use hickory_proto::op::DnsResponse;
use hickory_proto::rr::{Name, RData, RecordType};
use tracing::{info, warn};

use super::probe;
use crate::dns::client;
use crate::dns::fallback::Fallback;
use crate::dns::wire::{SOA_SERIAL, Transport};
use crate::ingest::feed::FeedStatus;
use crate::model::object::Kind;
use crate::zone::Zone;

/// Several checks, so that a lost packet decides nothing.
const UNHEARD_AFTER: Duration = Duration::from_secs(30);

/// What we know of the DNS that answers when we refuse.
#[derive(Clone, Copy)]
struct Stock {
    last_change: SystemTime,
    heard: Instant,
}

/// The rule. `stock` is `None` if a client would get our refusal itself.
fn should_hand_back(cut_off_since: Option<SystemTime>, stock: Option<Stock>) -> bool {
    let Some((since, stock)) = cut_off_since.zip(stock) else { return false };
    // An egress policy that stops our watches stops this question too.
    stock.last_change > since || stock.heard.elapsed() > UNHEARD_AFTER
}

pub struct HandBack {
    zone: Arc<Zone>,
    feeds: Vec<Arc<FeedStatus>>,
    fallback: Option<Arc<Fallback>>,
    stock: Option<Stock>,
}

impl HandBack {
    pub fn new(
        zone: Arc<Zone>,
        feeds: Vec<Arc<FeedStatus>>,
        fallback: Option<Arc<Fallback>>,
    ) -> Self {
        Self { zone, feeds, fallback, stock: None }
    }

    /// Asks `dns` for a name below `parent` that every replica refuses, and applies the rule.
    ///
    /// Unless `parent` `is_routed` to us, stock would answer anyway, and that would prove nothing.
    pub(super) async fn review(&mut self, dns: SocketAddr, parent: &str, is_routed: bool) {
        if let Ok(reply) = ask(dns, parent).await {
            let last_change = last_change_in(&reply).filter(|_| is_routed);
            // Each question meets one DNS Pod, and one that has news is enough.
            let known = self.stock.map(|stock| stock.last_change);
            self.stock = last_change.map(|time| Stock {
                last_change: known.map_or(time, |known| known.max(time)),
                heard: Instant::now(),
            });
        }
        let stock = self.stock.filter(|_| self.fallback.as_ref().is_none_or(|it| it.is_usable()));
        let hands_back = should_hand_back(self.cut_off_since(), stock);
        match (self.zone.set_handed_back(hands_back), hands_back) {
            (false, true) => warn!(%dns, "cut off from the API server; handing every name back"),
            (true, false) => info!("answering our names again"),
            _ => {}
        }
    }

    /// With only the Pods cut off, we follow the same slices as stock does.
    fn cut_off_since(&self) -> Option<SystemTime> {
        let of_stock = |kind| matches!(kind, Some(Kind::Service | Kind::EndpointSlice));
        let feeds = self.feeds.iter().filter(|feed| of_stock(feed.kind));
        let longest = feeds.filter_map(|feed| feed.progress().cut_off_for()).max()?;
        SystemTime::now().checked_sub(longest)
    }
}

async fn ask(dns: SocketAddr, parent: &str) -> Result<DnsResponse> {
    let name = Name::from_labels(probe::fresh_marker(parent).split('.').map(str::as_bytes))?;
    let query = client::query(&name, RecordType::SOA);
    Ok(client::exchange(dns, query, Transport::Udp, probe::PATIENCE).await?)
}

/// `None` unless the reply is from a CoreDNS that has objects.
fn last_change_in(reply: &DnsResponse) -> Option<SystemTime> {
    reply.answers.iter().chain(&reply.authorities).find_map(|record| match &record.data {
        RData::SOA(soa) if soa.serial > SOA_SERIAL => {
            Some(SystemTime::UNIX_EPOCH + Duration::from_secs(soa.serial.into()))
        }
        _ => None,
    })
}
