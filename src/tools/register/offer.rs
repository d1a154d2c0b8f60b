//! What the registering Pod offers to its Service, as the API server has them.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::discovery::v1::EndpointPort;
use kube::Client;
use kube::api::GetParams;
use kube::core::Request;
use serde_json::Value;

use super::Registrant;
use crate::ingest::cluster::Failure;
use crate::ingest::decode::decode;
use crate::model::object::{Kind, Object};

pub struct Offer {
    pub uid: String,
    pub node: Option<String>,
    /// In the Service's order, as HyperShift writes them.
    pub ports: Vec<EndpointPort>,
}

impl Offer {
    pub async fn read(client: &Client, member: &Registrant) -> Result<Self> {
        let Registrant { pod, service, namespace, .. } = member;
        let (found_pod, found_service) = tokio::join!(
            get(client, Kind::Pod, format!("/api/v1/namespaces/{namespace}/pods"), pod),
            get(client, Kind::Service, format!("/api/v1/namespaces/{namespace}/services"), service)
        );
        let ((Object::Pod(pod), pod_json), (Object::Service(service), service_json)) =
            (found_pod?, found_service?)
        else {
            bail!("the API server gave another kind of object");
        };
        let offered = service.selection().map(|it| it.ports_of(&pod)).unwrap_or_default();
        let text = |value: &Value| value.as_str().map(String::from);
        let declared = service_json["spec"]["ports"].as_array().into_iter().flatten();
        let ports = declared.filter_map(|port| {
            let name = text(&port["name"]).unwrap_or_default();
            Some(EndpointPort {
                port: Some(offered.iter().find(|it| it.name == name)?.number.into()),
                name: Some(name),
                protocol: text(&port["protocol"]),
                app_protocol: text(&port["appProtocol"]),
            })
        });
        Ok(Self {
            uid: text(&pod_json["metadata"]["uid"]).unwrap_or_default(),
            node: text(&pod_json["spec"]["nodeName"]),
            ports: ports.collect(),
        })
    }
}

/// The object as the zone would hold it, and its JSON for the few fields that the zone drops.
async fn get(client: &Client, kind: Kind, path: String, name: &str) -> Result<(Object, Value)> {
    let cannot = || format!("can't get {kind:?} {name}");
    let request = Request::new(path).get(name, &GetParams::default())?;
    // `Client::request` would log a reply that it can't decode, and a Pod's may hold secrets.
    let reply = client.request_text(request).await;
    let reply = reply.map_err(|error| Failure::from_kube(&error)).with_context(cannot)?;
    let arrival = decode(kind, reply.as_bytes());
    let both = arrival.object.zip(serde_json::from_str(&reply).ok());
    both.ok_or_else(|| Failure::unreadable(arrival.problem.unwrap_or_default()))
        .with_context(cannot)
}
