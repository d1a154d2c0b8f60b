//! A replica of slicedns. Only this file knows the product's insides.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use clap::{Args, FromArgMatches};
use hickory_proto::op::{Message, ResponseCode};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::objects::Resource;
use crate::cli::config::ServeArgs;
use crate::dns::wire::{Responder, Transport};
use crate::ingest::cluster::Connector;
use crate::ingest::control::{Control, Origin};
use crate::ingest::feed::FeedStatus;
use crate::model::object::Kind;
use crate::model::selector::{Label, Selector};
use crate::ops::status;
use crate::tests::fixture::question;
use crate::util::health::Health;
use crate::zone::Zone;

/// The flags that the chart's defaults come to.
fn flags() -> Vec<String> {
    let values = include_str!("../../../deploy/helm/slicedns/values.yaml");
    let values: serde_json::Value = serde_saphyr::from_str(values).unwrap();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let services: Vec<String> = values["services"].as_array().unwrap().iter().map(text).collect();
    vec![
        format!("--service={}", services.join(",")),
        format!("--pod-selector={}", text(&values["podSelector"])),
    ]
}

pub struct Replica {
    pub started: Instant,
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
        let args = ServeArgs::from_arg_matches(&command.get_matches_from(flags())).unwrap();
        let connector = Connector::dialling(
            &kube::Config::new(http::Uri::from_static("https://simulated.invalid")),
            Box::new(move || Box::pin(std::future::ready(Ok(client.clone())))),
        );
        let origins = Origin::watches(&connector, &args.names.scope(), None);
        let control = Control::new(origins, args.names.rules(), &Health::default());
        let (zone, feeds) = (control.zone.clone(), control.feeds.clone());
        let (synced, first_sync) = oneshot::channel();
        tokio::task::spawn_local(control.run(synced));
        Self {
            responder: args.responder(zone.clone()),
            zone,
            feeds,
            first_sync,
            is_serving: false,
            started: Instant::now(),
        }
    }

    /// Whether its DNS ports would be open.
    pub fn is_serving(&mut self) -> bool {
        self.is_serving = self.is_serving || self.first_sync.try_recv().is_ok();
        self.is_serving
    }

    /// The reply's code, and the data of each record in its answer.
    pub fn ask(&self, text: &str) -> (ResponseCode, Vec<String>) {
        let query = question(text).to_vec().unwrap();
        let mut reply = Vec::new();
        self.responder.respond(&query, Ipv4Addr::LOCALHOST.into(), Transport::Tcp, &mut reply);
        let Message { metadata, answers, .. } = Message::from_vec(&reply).unwrap();
        (metadata.response_code, answers.iter().map(|record| record.data.to_string()).collect())
    }

    /// How many members it says the controller is late for.
    pub fn lagging(&self) -> usize {
        let planes = status::gather(&self.zone, &self.feeds).fleet.planes;
        planes.iter().map(|plane| plane.wrong + plane.missing).sum()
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
