//! Chooses the one replica that writes.
//!
//! A Lease has run out when *we* have seen no change to it for its duration. Its holder's timestamps
//! count for nothing, since that clock may be wrong. Two writers would do no harm, as each write has
//! a precondition; one just costs less.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::{GetParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::status::ReplicaStatus;
use crate::ingest::cluster::{Caller, Failure};

pub const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const READ_EVERY: Duration = Duration::from_secs(1);
/// Short enough to try again before the Lease runs out.
const REQUEST_LIMIT: Duration = Duration::from_secs(5);

pub struct Lease {
    caller: Caller,
    leases: Request,
    name: String,
    identity: String,
    status: Arc<ReplicaStatus>,
    /// The Lease as we last saw it, or null, and since when it has been so.
    seen: Value,
    seen_since: Instant,
}

impl Lease {
    pub fn new(caller: Caller, namespace: &str, name: String, status: Arc<ReplicaStatus>) -> Self {
        // The hostname alone would not do: replicas on the host network, or on one machine, share
        // it.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "slicedns".into());
        let identity = format!("{host:.63}_{:08x}", fastrand::u32(..));
        let leases =
            Request::new(format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"));
        Self {
            caller,
            leases,
            name,
            identity,
            status,
            seen: Value::Null,
            seen_since: Instant::now(),
        }
    }

    pub async fn keep_competing(&mut self) -> Infallible {
        loop {
            let mut wait = READ_EVERY;
            if let Err(failure) = within_limit(self.compete()).await {
                warn!(lease = self.name, cause = %failure, "can't use the Lease, which needs get, create and patch");
                wait = (READ_EVERY * 2).max(failure.least_wait());
            }
            sleep(wait).await;
        }
    }

    /// Lets a standby take over now, and not when the Lease runs out.
    pub async fn release(&mut self) {
        if self.holder() == Some(&self.identity) {
            self.status.hold_lease_until(None);
            if let Err(failure) = within_limit(self.write(json!({ "holderIdentity": null }))).await
            {
                warn!(cause = %failure, "can't release the Lease, so a standby must wait for it to run out");
            }
        }
    }

    async fn compete(&mut self) -> Result<(), Failure> {
        let is_ours = |lease: &Self| lease.holder() == Some(&lease.identity);
        if is_ours(self) && self.status.is_current() && self.seen_since.elapsed() < RENEW_EVERY {
            return Ok(());
        }
        match self.caller.call(self.leases.get(&self.name, &GetParams::default())).await {
            Err(failure) if failure.code == Some(404) => self.see(Value::Null),
            result => self.see(result?),
        }
        if !self.status.is_current() {
            // A replica whose watch is down makes way for another.
            self.release().await;
        } else if !self.status.lease_is_anothers() {
            let asked = Instant::now();
            let now = json!(format!("{:.6}", Timestamp::now()));
            let acquired = if is_ours(self) { &self.seen["spec"]["acquireTime"] } else { &now };
            let spec = json!({
                "holderIdentity": self.identity,
                "leaseDurationSeconds": DURATION.as_secs(),
                "acquireTime": acquired,
                "renewTime": now,
            });
            match self.write(spec).await {
                // Another replica was quicker.
                Err(failure) if failure.code == Some(409) => {}
                result => result.map(|()| self.status.hold_lease_until(Some(asked + DURATION)))?,
            }
        }
        Ok(())
    }

    /// Holds only if the Lease is still as we saw it.
    async fn write(&mut self, spec: Value) -> Result<(), Failure> {
        let version = &self.seen["metadata"]["resourceVersion"];
        let lease =
            json!({ "metadata": { "name": self.name, "resourceVersion": version }, "spec": spec });
        let request = if self.seen.is_null() {
            self.leases.create(&PostParams::default(), lease.to_string().into())
        } else {
            self.leases.patch(&self.name, &PatchParams::default(), &Patch::Merge(lease))
        };
        let written = self.caller.call(request).await?;
        self.see(written);
        Ok(())
    }

    fn see(&mut self, lease: Value) {
        if lease["spec"] != self.seen["spec"] {
            self.seen_since = Instant::now();
        }
        self.seen = lease;
        let is_anothers = self.holder().is_some_and(|holder| holder != self.identity);
        self.status.yield_lease_until(is_anothers.then(|| self.seen_since + DURATION));
        if is_anothers {
            self.status.hold_lease_until(None);
        }
    }

    fn holder(&self) -> Option<&str> {
        self.seen["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }
}

async fn within_limit(requests: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    timeout(REQUEST_LIMIT, requests).await.unwrap_or_else(|_| Err(Failure::silent(REQUEST_LIMIT)))
}
