//! The single reads of `check` and `wiring`. An error names the `resource` that a role lacks.

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;

use crate::ingest::cluster::{Caller, Failure, ListItems};

/// `None` if there is no such object.
pub async fn get(caller: &Caller, resource: &str, path: &str) -> Result<Option<Value>> {
    match caller.call(Ok(http::Request::get(path).body(Vec::new())?)).await {
        Err(Failure { code: Some(404), .. }) => Ok(None),
        reply => reply.with_context(|| format!("can't get {resource}")),
    }
}

/// Holds only what `keep` takes from each item's JSON.
pub async fn list<T>(
    caller: &Caller,
    resource: &str,
    path: &str,
    params: ListParams,
    keep: impl Fn(&[u8]) -> Option<T>,
) -> Result<Vec<T>> {
    let mut kept = Vec::new();
    let mut take = |item: &[u8]| kept.extend(keep(item));
    let mut items = ListItems::default();
    let request = Request::new(path).list(&params);
    let listed = caller.stream(request, |chunk| items.push(chunk, &mut take)).await;
    let checked = listed.and_then(|()| items.check_is_a_list());
    checked.with_context(|| format!("can't list {resource}"))?;
    Ok(kept)
}

/// A `keep` for [`list`] that takes something from every item.
pub fn from_json<T>(take: impl Fn(&Value) -> T) -> impl Fn(&[u8]) -> Option<T> {
    move |item| serde_json::from_slice(item).ok().as_ref().map(&take)
}

/// The HTTP status with which the API server refused.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Failure>()?.code
}
