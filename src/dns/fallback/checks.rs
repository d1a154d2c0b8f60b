//! Finds out whether a fallback answers, and whether it sends our queries back to us.
//!
//! We ask it for a made-up name that begins with a marker. A stock CoreDNS denies that. If the
//! query reaches any slicedns replica instead, that one answers it with a record and doesn't relay
//! it. So a record in the reply means a loop, even one that passes through another replica.

use std::time::Duration;

use hickory_proto::op::Message;
use hickory_proto::rr::rdata::TXT;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use tracing::{error, info, instrument, warn};

use super::tree::Tree;
use super::upstream::Upstream;
use crate::dns::client;
use crate::dns::wire::Transport;
use crate::model::name::DomainName;

const MARKER: &str = "_slicedns-loop";
const EVERY: Duration = Duration::from_secs(2);
/// A stock CoreDNS passes unknown reverse names on to outside resolvers, so we send it fewer.
const REVERSE_EVERY: Duration = Duration::from_secs(30);

/// Whether a query is one of these checks. Its first label comes right after the header, as a
/// length byte and then the text.
pub fn is_check(packet: &[u8]) -> bool {
    const HEADER_LEN: usize = 12;
    let first_label = packet.get(HEADER_LEN..=HEADER_LEN + MARKER.len());
    first_label.is_some_and(|label| {
        usize::from(label[0]) == MARKER.len() && label[1..].eq_ignore_ascii_case(MARKER.as_bytes())
    })
}

pub fn reply_to_a_check(reply: &mut Message) {
    let Some(name) = reply.queries.first().map(|question| question.name().clone()) else { return };
    let Ok(marker) = TXT::try_from(MARKER.to_owned()) else { return };
    reply.add_answer(Record::from_rdata(name, 0, RData::TXT(marker)));
}

/// Never returns. The span has the level of errors, so that no `--log-level` hides it.
#[instrument(name = "fallback", level = "error", skip_all, fields(server = %upstream.address))]
pub async fn keep_checking(upstream: &Upstream, tree: Tree, zone: &DomainName) {
    let (suffix, every) = match tree {
        Tree::Services => (format!("svc.{zone}"), EVERY),
        Tree::Reverse => ("in-addr.arpa".into(), REVERSE_EVERY),
    };
    loop {
        // A new name each time, so that no cache answers it.
        let random = format!("{:016x}", fastrand::u64(..));
        let labels = [MARKER, &random].into_iter().chain(suffix.split('.'));
        let Ok(name) = Name::from_labels(labels.map(str::as_bytes)) else { return };
        let result = upstream.ask(&client::query(&name, RecordType::TXT), Transport::Udp).await;
        // Only a Service's name shows whether the fallback is down. It passes a reverse name on, so
        // silence there may be an outside resolver's.
        if tree == Tree::Services && upstream.set_down(result.is_err()) {
            match &result {
                Ok(_) => info!("the fallback answers again"),
                Err(error) => warn!(%error, "the fallback doesn't answer"),
            }
        }
        if let Ok(reply) = result {
            let loops = reply.answers.iter().any(|record| record.data.to_string() == MARKER);
            let has_changed = upstream.set_loops_for(tree, loops);
            if has_changed && loops {
                error!(
                    under = %suffix,
                    "the fallback sends names back to slicedns, which is a loop, so it gets none of them; give --fallback a stock CoreDNS that doesn't forward to the cluster's DNS"
                );
            } else if has_changed {
                info!(under = %suffix, "the fallback no longer loops");
            }
        }
        tokio::time::sleep(every).await;
    }
}
