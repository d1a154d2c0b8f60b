//! When a replica that has lost the API server gives its names back to the cluster's DNS.
//!
//! In an outage of the API server, CoreDNS has no news either, and our last answers are better than
//! its own. If only the replica is cut off, CoreDNS's become the newer. Its SOA record tells the two
//! cases apart, since the serial is the time at which it last got a change to a Service or a slice.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use hickory_proto::op::DnsResponse;
use hickory_proto::rr::RData;
use tracing::{info, warn};

use super::probe;
use crate::dns::client::{QueryType, Question};
use crate::dns::fallback::Fallback;
use crate::dns::wire::{SOA_SERIAL, Transport};
use crate::ingest::feed::FeedStatus;
use crate::model::object::Kind;
use crate::zone::Zone;

/// Between two questions, and the wait for each reply.
const PAUSE: Duration = Duration::from_secs(2);
/// Longer than our watch takes to come back, since CoreDNS's may be the first after an outage.
const GRACE: Duration = Duration::from_secs(20);
/// An egress policy can spare an open watch until that ends, which is within this time.
const LONGEST_SPARED: Duration = Duration::from_secs(3600);

/// What we know of the DNS that answers when we refuse.
#[derive(Clone, Copy)]
struct Stock {
    heard: Instant,
    /// When we first saw it with a change from after we were cut off.
    ahead_since: Option<Instant>,
}

impl Stock {
    /// The rule, for a replica that has been cut off for so long.
    fn may_know_better(self, cut_off_for: Duration, now: Instant) -> bool {
        let is_ahead = self.ahead_since.is_some_and(|since| now - since > GRACE);
        // An egress policy that stops our watches stops our questions too.
        let is_unheard = (GRACE..cut_off_for + LONGEST_SPARED).contains(&(now - self.heard));
        is_ahead || is_unheard
    }
}

pub struct HandBack {
    pub zone: Arc<Zone>,
    pub feeds: Vec<Arc<FeedStatus>>,
    pub fallback: Option<Arc<Fallback>>,
}

impl HandBack {
    /// Keeps asking for a name below `parent` that every replica refuses. Never returns.
    ///
    /// The question goes to the fallback if there is one, and otherwise to the cluster's `dns`. Unless
    /// `parent` `is_routed` to us, that would answer anyway, and prove nothing of our refusals.
    pub(super) async fn keep_reviewing(
        &self,
        dns: SocketAddr,
        parent: &str,
        is_routed: impl Fn() -> bool,
    ) {
        let mut stock = None;
        loop {
            stock = match &self.fallback {
                Some(fallback) => self.learn_from_fallback(fallback, parent, stock).await,
                None => match ask(dns, parent).await {
                    Some(reply) => self.learn(&reply, stock).filter(|_| is_routed()),
                    None => stock,
                },
            };
            let hands_back = stock.zip(self.cut_off_for()).is_some_and(|(stock, cut_off_for)| {
                stock.may_know_better(cut_off_for, Instant::now())
            });
            match (self.zone.set_handed_back(hands_back), hands_back) {
                (false, true) => warn!("cut off from the API server; handing every name back"),
                (true, false) => info!("answering our names again"),
                _ => {}
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// We relay to it ourselves, so one that we can't reach is of no use to a client.
    async fn learn_from_fallback(
        &self,
        fallback: &Fallback,
        parent: &str,
        before: Option<Stock>,
    ) -> Option<Stock> {
        let (server, _) = fallback.servers().find(|(_, fault)| fault.is_none())?;
        self.learn(&ask(server, parent).await?, before)
    }

    /// `None` unless the reply is from a CoreDNS that has objects.
    fn learn(&self, reply: &DnsResponse, before: Option<Stock>) -> Option<Stock> {
        let age = last_change_in(reply)?.elapsed().unwrap_or_default();
        let now = Instant::now();
        let ahead_since = self.cut_off_for().and_then(|cut_off_for| {
            // Each question meets one DNS Pod, and one that has news is enough.
            let seen = before.and_then(|stock| stock.ahead_since);
            seen.or((age < cut_off_for).then_some(now))
        });
        Some(Stock { heard: now, ahead_since })
    }

    /// While the slices arrive, we lack no address that stock has.
    fn cut_off_for(&self) -> Option<Duration> {
        let slices = self.feeds.iter().find(|feed| feed.kind == Some(Kind::EndpointSlice))?;
        slices.progress().cut_off_for()
    }
}

async fn ask(server: SocketAddr, parent: &str) -> Option<DnsResponse> {
    let question = Question::new(probe::fresh_marker(parent), QueryType::Soa);
    question.ask_over(Transport::Udp, server, PAUSE).await.ok()
}

fn last_change_in(reply: &DnsResponse) -> Option<SystemTime> {
    reply.answers.iter().chain(&reply.authorities).find_map(|record| match &record.data {
        RData::SOA(soa) if soa.serial > SOA_SERIAL => {
            Some(SystemTime::UNIX_EPOCH + Duration::from_secs(soa.serial.into()))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stock_may_know_better_once_it_has_been_ahead_or_unheard_for_a_while() {
        let seconds = Duration::from_secs;
        let now = Instant::now() + seconds(100_000);
        for (case, heard_ago, ahead_for, cut_off_for, expected) in [
            ("an outage", 1, None, 600, false),
            ("it is the first back from one", 1, Some(10), 600, false),
            ("only we are cut off", 1, Some(25), 30, true),
            ("a lost packet", 6, None, 600, false),
            ("an egress policy", 70, None, 5, true),
            ("the same, a day later", 86_400, None, 86_335, true),
            ("an outage, a day after our questions were blocked", 86_400, None, 5, false),
        ] {
            let ahead_since = ahead_for.map(|ago| now - seconds(ago));
            let stock = Stock { heard: now - seconds(heard_ago), ahead_since };
            assert_eq!(stock.may_know_better(seconds(cut_off_for), now), expected, "{case}");
        }
    }
}
