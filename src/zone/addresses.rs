//! Keeps the reverse index in step with the Services that were rebuilt.
//!
//! A large Service can change thousands of addresses at once. So they are settled a turn's worth
//! at a time, and other Services' changes are published in between.

use std::collections::hash_map::IntoIter;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;
use tracing::warn;

use super::Zone;
use super::crowd::{Crowd, MAX_CLAIMS};
use super::reverse::{Claimants, Pointer};
use crate::model::object::Key;

/// The new claims on each address that a rebuilt Service claims, or used to.
pub type NewClaims = HashMap<IpAddr, Vec<Pointer>>;

/// Services that were rebuilt together. Each address takes all of their claims at once, or it
/// could point to a Pod's dashed name for a moment, before its hostname arrives.
struct Job {
    services: HashSet<Key>,
    unsettled: IntoIter<IpAddr, Vec<Pointer>>,
    since: Instant,
}

pub struct Addresses {
    zone: Arc<Zone>,
    jobs: Vec<Job>,
    /// The Services of all the jobs.
    busy: HashSet<Key>,
    crowds: HashMap<IpAddr, Crowd>,
}

impl Addresses {
    pub fn new(zone: Arc<Zone>) -> Self {
        Self { zone, jobs: Vec::new(), busy: HashSet::default(), crowds: HashMap::default() }
    }

    /// None of `services` may be [busy](Self::is_busy), since jobs don't finish in order.
    pub fn queue(&mut self, services: HashSet<Key>, claims: NewClaims, now: Instant) {
        self.busy.extend(services.iter().cloned());
        self.jobs.push(Job { services, unsettled: claims.into_iter(), since: now });
    }

    /// Whether some of the addresses of a Service's last rebuild have yet to be settled.
    pub fn is_busy(&self, service: &Key) -> bool {
        self.busy.contains(service)
    }

    pub fn waiting_since(&self) -> Option<Instant> {
        self.jobs.iter().map(|job| job.since).min()
    }

    /// Goes through about `budget` claims, of the smallest jobs first.
    pub fn work(&mut self, budget: usize) {
        let mut jobs = std::mem::take(&mut self.jobs);
        jobs.sort_by_key(|job| job.unsettled.len());
        let mut spent = 0;
        for mut job in jobs {
            while spent < budget
                && let Some((address, claims)) = job.unsettled.next()
            {
                spent += 1 + self.settle(address, claims, &job.services);
            }
            if job.unsettled.len() > 0 {
                self.jobs.push(job);
            } else {
                for service in &job.services {
                    self.busy.remove(service);
                }
            }
        }
    }

    /// For addresses that a Pod has taken or left.
    pub fn settle_again(&mut self, addresses: HashSet<IpAddr>) {
        for address in addresses {
            self.settle(address, Vec::new(), &HashSet::default());
        }
    }

    /// Puts `claims` in the place of those that `services` had. Returns how many it went through.
    fn settle(&mut self, address: IpAddr, claims: Vec<Pointer>, services: &HashSet<Key>) -> usize {
        let zone = self.zone.clone();
        let published = zone.addresses.pin();
        let old = published.get(&address);
        let mut work = claims.len();
        let new = match self.crowds.remove(&address) {
            Some(mut crowd) => {
                work += services.len();
                crowd.remove(services);
                crowd.add(claims);
                self.settle_crowd(address, crowd)
            }
            None => {
                let held = old.map_or(&[][..], |old| &old.all);
                work += held.len();
                let others = held.iter().filter(|claim| !services.contains(&claim.service));
                self.settle_claims(address, claims.into_iter().chain(others.cloned()).collect())
            }
        };
        if new == Claimants::default() {
            published.remove(&address);
        } else if old != Some(&new) {
            published.insert(address, new);
        }
        work
    }

    fn settle_claims(&mut self, address: IpAddr, claims: Vec<Pointer>) -> Claimants {
        if claims.len() <= MAX_CLAIMS {
            return Claimants::settle(claims, self.zone.owner(address).as_deref());
        }
        warn!(
            "refusing the PTR of {address}, unless it is a watched Pod's: over {MAX_CLAIMS} names \
             claim it, the latest in Service {}",
            claims[0].service
        );
        let mut crowd = Crowd::default();
        crowd.add(claims);
        self.settle_crowd(address, crowd)
    }

    fn settle_crowd(&mut self, address: IpAddr, crowd: Crowd) -> Claimants {
        if crowd.count() <= MAX_CLAIMS {
            return self.settle_claims(address, crowd.into_claims());
        }
        let winner = self.zone.owner(address).and_then(|owner| crowd.name_of(&owner));
        self.crowds.insert(address, crowd);
        Claimants::crowded(winner)
    }
}
