//! Keeps the reverse index in step with the Services that were rebuilt.
//!
//! A large Service can change thousands of addresses at once. So they are settled a turn's worth
//! at a time, and other Services' changes are published in between.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;
use tracing::warn;

use super::Zone;
use super::crowd::{Crowd, MAX_CLAIMS};
use super::reverse::{Claimants, Pointer};
use crate::model::object::Key;

/// What some rebuilt Services now claim.
#[derive(Default)]
pub struct NewClaims {
    claims: Vec<(IpAddr, Pointer)>,
    /// The addresses to settle: those that the Services claim now, and those that they used to.
    addresses: Vec<IpAddr>,
}

impl NewClaims {
    pub fn add(&mut self, address: IpAddr, claim: Pointer) {
        self.claims.push((address, claim));
    }

    /// Notes a Service's old or new addresses. Every address given to `add` must be among them.
    pub fn touch(&mut self, addresses: &[IpAddr]) {
        self.addresses.extend_from_slice(addresses);
    }

    fn sort(&mut self) {
        self.claims.sort_unstable_by_key(|(address, _)| *address);
        // The stable sort merges runs that are sorted already, as each Service's addresses are.
        self.addresses.sort();
        self.addresses.dedup();
    }

    /// Takes the highest address, with its claims. Call `sort` first.
    fn pop(&mut self) -> Option<(IpAddr, Vec<Pointer>)> {
        let last = self.addresses.pop()?;
        let claims = std::iter::from_fn(|| self.claims.pop_if(|(address, _)| *address == last));
        Some((last, claims.map(|(_, claim)| claim).collect()))
    }
}

/// Services that were rebuilt together. Each address takes all of their claims at once, or it
/// could point to a Pod's dashed name for a moment, before its hostname arrives.
struct Job {
    services: HashSet<Key>,
    unsettled: NewClaims,
    /// When the Services were rebuilt.
    since: Instant,
}

/// The writer's side of the reverse index, with the work that it has yet to do.
pub struct Addresses {
    zone: Arc<Zone>,
    jobs: Vec<Job>,
    /// The Services of all the jobs.
    busy: HashSet<Key>,
    /// The claims on each address that has over [`MAX_CLAIMS`].
    crowds: HashMap<IpAddr, Crowd>,
}

impl Addresses {
    pub fn new(zone: Arc<Zone>) -> Self {
        Self { zone, jobs: Vec::new(), busy: HashSet::default(), crowds: HashMap::default() }
    }

    /// None of `services` may be [busy](Self::is_busy). Jobs don't finish in order, so a Service's
    /// older claims could otherwise replace its newer ones.
    pub fn queue(&mut self, services: HashSet<Key>, mut claims: NewClaims, now: Instant) {
        claims.sort();
        self.busy.extend(services.iter().cloned());
        self.jobs.push(Job { services, unsettled: claims, since: now });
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
        jobs.sort_by_key(|job| job.unsettled.addresses.len());
        let mut spent = 0;
        for mut job in jobs {
            while spent < budget
                && let Some((address, claims)) = job.unsettled.pop()
            {
                spent += 1 + self.settle(address, claims, &job.services);
            }
            if job.unsettled.addresses.is_empty() {
                for service in &job.services {
                    self.busy.remove(service);
                }
            } else {
                self.jobs.push(job);
            }
        }
    }

    /// Settles addresses whose claims are unchanged, but which a Pod has taken or left.
    pub fn settle_again(&mut self, addresses: HashSet<IpAddr>) {
        for address in addresses {
            self.settle(address, Vec::new(), &HashSet::default());
        }
    }

    /// Puts `claims` in the place of those that `services` had on `address`, and publishes the
    /// result. Returns the work done, counted in claims.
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
                let old_claims = old.map_or(&[][..], |old| &old.all);
                work += old_claims.len();
                let others = old_claims.iter().filter(|claim| !services.contains(&claim.service));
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
            "refusing the PTR of {address}, unless it is a cluster IP or a watched Pod's: it has \
             over {MAX_CLAIMS} claims, the latest in Service {}",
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
        let winner = crowd.winner(self.zone.owner(address).as_deref());
        self.crowds.insert(address, crowd);
        Claimants::crowded(winner)
    }
}
