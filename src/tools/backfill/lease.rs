//! Chooses the one replica that writes.
//!
//! kube-lease-manager takes, renews and releases the Lease. It has two gaps: a replica that waits
//! doesn't notice a release until the Lease would have run out, and the holder never learns that a
//! renewal is stuck. So we also read the Lease ourselves.
//!
//! Two writers would do no harm, since both derive the same slices; one just costs less.

use std::cell::Cell;
use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease as LeaseObject;
use kube::api::GetParams;
use kube::core::Request;
use kube_lease_manager::{LeaseManager, LeaseManagerBuilder, LeaseManagerError};
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::queue::LEAST_PAUSE;
use super::status::ReplicaStatus;
use crate::ingest::cluster::{Backoff, Caller, Failure};
use crate::ingest::feed::Fault;

const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(5);
const READ_EVERY: Duration = Duration::from_secs(2);
/// The crate's requests have no deadline, so its manager is replaced this often, in case one hangs.
const MANAGER_LIFETIME: Duration = Duration::from_secs(60);
const RELEASE_LIMIT: Duration = Duration::from_secs(3);

pub struct Lease {
    caller: Caller,
    namespace: String,
    name: String,
    identity: String,
    /// Whether another replica held the Lease when we last read it. It starts as true, so that a
    /// release before our first read is noticed too.
    is_anothers: Cell<bool>,
    status: Arc<ReplicaStatus>,
}

impl Lease {
    pub fn new(
        caller: Caller,
        namespace: String,
        name: String,
        status: Arc<ReplicaStatus>,
    ) -> Self {
        // The hostname alone would not do: replicas on the host network, or on one machine, share
        // it.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "slicedns".into());
        let identity = format!("{host:.63}_{:08x}", fastrand::u32(..));
        Self { caller, namespace, name, identity, is_anothers: Cell::new(true), status }
    }

    /// Competes only while our view is current, so that a stale replica makes way for another.
    pub async fn keep_competing(&self) -> Infallible {
        let mut is_current = self.status.is_current.subscribe();
        loop {
            let _ = is_current.wait_for(|is_current| *is_current).await;
            tokio::select! {
                never = self.compete() => match never {},
                _ = is_current.wait_for(|is_current| !is_current) => {}
            }
            self.release().await;
        }
    }

    /// Lets a standby take over now, and not when the Lease runs out.
    pub async fn release(&self) {
        if !self.status.holds_the_lease() {
            return;
        }
        self.status.hold_lease_until(None);
        let release = async { self.manager().await?.release().await.map_err(manager_failure) };
        let result = timeout(RELEASE_LIMIT, release).await;
        if let Err(failure) = result.unwrap_or_else(|_| Err(Failure::silent(RELEASE_LIMIT))) {
            warn!("can't release the Lease, so a standby must wait for it to run out: {failure}");
        }
    }

    async fn compete(&self) -> Infallible {
        let mut backoff = Backoff::default();
        loop {
            let result = tokio::select! {
                result = self.take_and_renew() => result,
                result = self.read_until_released() => result,
                () = sleep(MANAGER_LIFETIME) => Ok(()),
            };
            let Err(failure) = result else {
                backoff = Backoff::default();
                continue;
            };
            let Self { namespace, name, .. } = self;
            warn!(
                "can't use Lease {namespace}/{name}, which needs get, create and patch: {failure}"
            );
            let wait = backoff.next_wait().min(READ_EVERY).max(LEAST_PAUSE);
            sleep(wait.max(failure.least_wait())).await;
        }
    }

    async fn manager(&self) -> Result<LeaseManager, Failure> {
        let builder = LeaseManagerBuilder::new(self.caller.client().await?, &self.name)
            .with_namespace(&self.namespace)
            .with_identity(&self.identity)
            .with_duration(DURATION.as_secs())
            .with_grace((DURATION - RENEW_EVERY).as_secs());
        builder.build().await.map_err(manager_failure)
    }

    async fn take_and_renew(&self) -> Result<(), Failure> {
        let manager = self.manager().await?;
        loop {
            let is_holder = manager.changed().await.map_err(manager_failure)?;
            self.note_holding(is_holder);
        }
    }

    /// Returns when another replica has let go, so that a new manager tries to take over.
    async fn read_until_released(&self) -> Result<(), Failure> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace);
        loop {
            sleep(READ_EVERY).await;
            let request = Request::new(&path).get(&self.name, &GetParams::default());
            let lease: LeaseObject = match self.caller.call(request).await {
                // The crate is about to create it, or will fail and say why it can't.
                Err(failure) if failure.code == Some(404) => LeaseObject::default(),
                result => result?,
            };
            let holder = lease.spec.and_then(|spec| spec.holder_identity);
            let is_ours = holder.as_ref() == Some(&self.identity);
            self.note_holding(is_ours);
            let was_anothers = self.is_anothers.replace(holder.is_some() && !is_ours);
            if holder.is_none() && was_anothers {
                return Ok(());
            }
        }
    }

    fn note_holding(&self, is_holder: bool) {
        self.status.hold_lease_until(is_holder.then(|| Instant::now() + DURATION));
    }
}

/// The API server's error behind one of kube-lease-manager's, if there is one.
fn manager_failure(error: LeaseManagerError) -> Failure {
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    match causes.find_map(|cause| cause.downcast_ref::<kube::Error>()) {
        Some(error) => Failure::from_kube(error),
        None => Failure::new(Fault::Server, error.to_string()),
    }
}
