//! Holds a watch against etcd itself.
//!
//! Watches come from the API server's cache. If that is stuck they still end cleanly, and if etcd
//! was restored they send nothing. Only a consistent read shows either.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use kube::api::ListParams;
use kube::core::Request;
use tokio::time::Instant;

use super::api::{Failure, LONGEST_QUEUE};
use super::link::Link;
use super::list::{current_version, version_of_list};
use super::position::version_of;
use crate::ingest::decode::Item;

pub const AUDIT_EVERY: Duration = Duration::from_secs(20);
/// For how long after an audit that it passed the cache's word is taken. That is two audits and some
/// slack, since a quiet resource passes only every other one.
const CACHE_TRUSTED_FOR: Duration = Duration::from_secs(50);
/// How many objects a sample has.
const SAMPLE: u32 = 100;
/// A server whose cache serves consistent reads waits this long for it, before it turns to etcd.
const WAIT_FOR_CACHE: Duration = Duration::from_secs(3);

pub struct Audit {
    /// When the latest audit that the feed has passed was asked for.
    passed: Instant,
    /// What the latest audit asks of the feed, until it has reached that.
    open: Option<Target>,
    /// The version of the newest object in any sample. A sound cache has it.
    sampled: u64,
    /// As of when the cache last said that it had sent everything.
    cache_current_at: Instant,
}

#[derive(Clone, Copy)]
pub struct Target {
    version: u64,
    asked: Instant,
    is_sample: bool,
    /// The read took so long that the server may have waited for its cache in vain.
    was_slow: bool,
}

impl Audit {
    pub fn new() -> Self {
        Self { passed: Instant::now(), open: None, sampled: 0, cache_current_at: Instant::now() }
    }

    /// For a consistent list, which is an audit in itself.
    pub fn pass(&mut self, asked: Instant) {
        *self = Self { passed: asked, open: None, sampled: 0, ..*self };
    }

    pub fn open(&mut self, mut target: Target) {
        if target.is_sample {
            self.sampled = self.sampled.max(target.version);
            target.version = self.sampled;
        }
        self.open = Some(target);
    }

    /// The feed has every change up to `version`.
    pub fn note_reached(&mut self, version: u64) {
        if let Some(target) = self.open.take_if(|target| target.version <= version) {
            self.passed = self.passed.max(target.asked);
        }
    }

    pub fn note_cache_current(&mut self, at: Instant) {
        self.cache_current_at = self.cache_current_at.max(at);
    }

    /// The feed has every change made before this.
    pub fn current_at(&self) -> Instant {
        self.cache_current_at.min(self.passed + CACHE_TRUSTED_FOR)
    }
}

/// Reads the version that a sound feed will reach, and announces a restore if etcd is behind `reached`.
///
/// That is etcd's own version. But before etcd 3.5.13 a cache learns of it only from a write to its
/// resource, so a quiet feed never gets there. If the last target is unmet, the next is therefore
/// the newest version in a sample of the objects, unless the read showed a cache that is stuck.
pub fn next_target<T: Item>(
    link: &Link<T>,
    reached: u64,
) -> BoxFuture<'static, Result<Target, Failure>> {
    let asked = Instant::now();
    let is_sample = link.audit.open.is_some_and(|unmet| !unmet.was_slow);
    let versions = if is_sample {
        sample(link).boxed()
    } else {
        current_version(link, LONGEST_QUEUE).map(|etcd| etcd.map(|etcd| (etcd, etcd))).boxed()
    };
    let connector = link.connector.clone();
    Box::pin(async move {
        let (etcd, version) = versions.await?;
        if etcd < reached {
            connector.restores.announce(reached, etcd).await;
        }
        Ok(Target { version, asked, is_sample, was_slow: asked.elapsed() >= WAIT_FOR_CACHE })
    })
}

/// etcd's version, and that of the newest object in a sample. The sample has no selector, which
/// could make the server go through all of etcd to fill it.
fn sample<T: Item>(link: &Link<T>) -> impl Future<Output = Result<(u64, u64), Failure>> + use<T> {
    let request = Request::new(link.watch.path()).list(&ListParams::default().limit(SAMPLE));
    let response = link.open(request, LONGEST_QUEUE);
    async move {
        let mut newest = 0;
        let note = |format, item: &[u8]| newest = newest.max(version_of(format, item).unwrap_or(0));
        let etcd = version_of_list(response.await?, LONGEST_QUEUE, note).await?;
        Ok((etcd, newest))
    }
}
