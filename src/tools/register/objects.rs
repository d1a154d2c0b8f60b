//! The little that we read of the registering Pod and its Service. k8s-openapi's full types would
//! refuse an object over a field that we don't use, such as a timestamp that Kubernetes allows and
//! they can't parse.

use k8s_openapi::api::core::v1::{ContainerPort, ServicePort};
use kube::Client;
use kube::api::GetParams;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Deserialize)]
#[serde(expecting = "struct Pod")]
pub struct OwnPod {
    pub metadata: OwnPodMetadata,
    pub spec: OwnPodSpec,
}

#[derive(Deserialize)]
pub struct OwnPodMetadata {
    pub uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnPodSpec {
    pub node_name: Option<String>,
    pub containers: Vec<OwnContainer>,
    pub init_containers: Option<Vec<OwnContainer>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnContainer {
    pub ports: Option<Vec<ContainerPort>>,
    pub restart_policy: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "struct Service")]
pub struct OwnService {
    pub spec: OwnServiceSpec,
}

#[derive(Deserialize)]
pub struct OwnServiceSpec {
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
