//! A replica of slicedns. Only this file knows the product's insides.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use clap::{Args, FromArgMatches};
use hickory_proto::op::Message;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::objects::{DISCOVERY, Resource};
use crate::cli::config::ServeArgs;
use crate::cli::parts;
use crate::dns::wire::{Responder, Transport};
use crate::ingest::cluster::{Connector, watches_for};
use crate::ingest::control::{Control, Origin};
use crate::ingest::feed::FeedStatus;
use crate::model::object::Kind;
use crate::model::selector::{Label, Selector};
use crate::util::health::Health;
use crate::zone::Zone;

/// They give one watch for each resource, which the record of what a replica has seen assumes.
const FLAGS: [&str; 4] = ["--service", DISCOVERY, "--pod-selector", "app=etcd"];

pub struct Replica {
    zone: Arc<Zone>,
    feeds: Vec<Arc<FeedStatus>>,
    responder: Responder,
    first_sync: oneshot::Receiver<()>,
    is_serving: bool,
}

impl Replica {
    /// It runs until the caller's `LocalSet` is dropped.
    pub fn start(client: kube::Client) -> Self {
        let command = ServeArgs::augment_args(clap::Command::new("serve").no_binary_name(true));
        let args = ServeArgs::from_arg_matches(&command.get_matches_from(FLAGS)).unwrap();
        let connector = Connector::simulated(client);
        let origins: Vec<Origin> = (watches_for(&args.names.scope()).into_iter())
            .map(|watch| Origin::Cluster(connector.clone(), watch))
            .collect();
        let zone = Arc::new(Zone::default());
        let feeds: Vec<_> = origins.iter().map(Origin::status).collect();
        let control = Control {
            writer: parts::writer(&args.names, &zone, feeds.len()),
            zone: zone.clone(),
            feeds: feeds.clone(),
            update_delay: Arc::default(),
            pulse: Arc::new(Health::default()).pulse("control"),
        };
        let (synced, first_sync) = oneshot::channel();
        tokio::task::spawn_local(control.run(origins, synced));
        Self {
            responder: parts::responder(&args, &zone),
            zone,
            feeds,
            first_sync,
            is_serving: false,
        }
    }

    /// Whether its DNS ports would be open.
    pub fn is_serving(&mut self) -> bool {
        self.is_serving = self.is_serving || self.first_sync.try_recv().is_ok();
        self.is_serving
    }

    /// The data of each record in the answer.
    pub fn ask(&self, query: &[u8]) -> Vec<String> {
        let mut reply = Vec::new();
        self.responder.respond(query, Ipv4Addr::LOCALHOST.into(), Transport::Tcp, &mut reply);
        let answers = Message::from_vec(&reply).unwrap().answers;
        answers.iter().map(|record| record.data.to_string()).collect()
    }

    /// How many members it says the controller is late for.
    pub fn lagging(&self) -> usize {
        self.zone.census().lagging
    }

    /// When it says that it last had every change.
    pub fn current_at(&self, resource: Resource) -> Instant {
        let kind = match resource {
            Resource::Services => Kind::Service,
            Resource::Slices => Kind::EndpointSlice,
            Resource::Pods => Kind::Pod,
        };
        let feeds = self.feeds.iter().filter(|feed| feed.kind == Some(kind));
        feeds.map(|feed| feed.progress().current_at).min().unwrap()
    }
}

pub fn selects(selector: &str, labels: BTreeMap<&str, &str>) -> bool {
    let labels = labels.into_iter().map(|(key, value)| Label::new(key, value)).collect();
    selector.parse::<Selector>().unwrap().matches(&labels)
}
