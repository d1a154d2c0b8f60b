//! The little that we read of a Pod and a Service. The full types would refuse an object over
//! a field that we don't use, such as a time that Kubernetes allows and they don't.

use k8s_openapi::api::core::v1::{ContainerPort, ServicePort};
use kube::Client;
use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
pub struct Pod {
    pub metadata: Identity,
    pub spec: PodSpec,
}

#[derive(Deserialize)]
pub struct Identity {
    pub uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub containers: Vec<Container>,
    pub init_containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub ports: Option<Vec<ContainerPort>>,
    pub restart_policy: Option<String>,
}

#[derive(Deserialize)]
pub struct Service {
    pub spec: ServiceSpec,
}

#[derive(Deserialize)]
pub struct ServiceSpec {
    pub ports: Option<Vec<ServicePort>>,
}

pub async fn get<T: DeserializeOwned>(
    client: &Client,
    namespace: &str,
    resource: &str,
    name: &str,
) -> kube::Result<T> {
    let collection = Request::new(format!("/api/v1/namespaces/{namespace}/{resource}"));
    let request = collection.get(name, &GetParams::default()).map_err(kube::Error::BuildRequest)?;
    // `Client::request` would log a reply that it can't decode, and a Pod's may hold secrets.
    serde_json::from_str(&client.request_text(request).await?).map_err(kube::Error::SerdeError)
}
