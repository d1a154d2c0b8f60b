//! What kubelets and etcd Pods write, and the answers that are right after it.
//!
//! No Pod returns to an earlier state, and only a Ready one moves. The promise leaves out the
//! other cases, in which the right answer can't be known. Nor does a plane get an address that its
//! slices may still have, or stock would be right by accident, from a dead Pod's endpoint.

use std::collections::{BTreeSet, VecDeque};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::etcd_plane::{self, CLIENT, DISCOVERY, own_slice};
use crate::support::objects::Pod;

pub const PLANES: usize = 40;
const MEMBERS: usize = 3;
/// So few more than the Pods that an address passes to another plane while slices still have it.
const ADDRESSES: usize = PLANES * MEMBERS + 30;
const NODE: &str = "node";

/// A question, and the data of the records that its right answer has.
pub struct Truth {
    pub question: String,
    pub records: BTreeSet<String>,
}

#[derive(Default)]
struct Member {
    namespace: String,
    hostname: String,
    pod: Option<Value>,
    /// `None` once the Pod has finished, though its status still shows the address.
    address: Option<String>,
    is_ready: bool,
    /// The address in its own slice.
    registered: Option<String>,
    /// The addresses that a slice may have for it.
    listed: Vec<String>,
}

pub struct World {
    members: Vec<Member>,
    free: VecDeque<String>,
    rng: Rng,
    pub changes: u32,
}

impl World {
    pub fn create(cluster: &Cluster) -> Self {
        // The controller leaves out a Pod whose Node it doesn't know.
        cluster.create(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": NODE } }));
        let mut world = Self {
            members: Vec::new(),
            free: (1..=ADDRESSES).map(|host| format!("10.1.0.{host}")).collect(),
            rng: Rng::with_seed(1),
            changes: 0,
        };
        for namespace in (0..PLANES).map(|plane| format!("plane-{plane}")) {
            etcd_plane::create(cluster, &namespace);
            for hostname in (0..MEMBERS).map(|number| format!("etcd-{number}")) {
                let namespace = namespace.clone();
                world.members.push(Member { namespace, hostname, ..Member::default() });
                world.replace_pod(cluster, world.members.len() - 1);
            }
        }
        world
    }

    /// Readies, moves, finishes, deletes or replaces one Pod. Returns its plane.
    pub fn change(&mut self, cluster: &Cluster) -> usize {
        let index = self.rng.usize(..self.members.len());
        let member = &mut self.members[index];
        match (self.rng.u8(..8), member.pod.as_ref().zip(member.address.as_deref())) {
            (0..5, Some((pod, address))) if !member.is_ready => {
                cluster.patch_status(pod, Pod::status("Running", &[address]));
                member.is_ready = true;
            }
            (0..3, Some(_)) => self.give_address(cluster, index),
            // The controller overlooks the end of a Pod unless its readiness changes too.
            (5, Some((pod, address))) if member.is_ready => {
                cluster.patch_status(pod, Pod::status("Failed", &[address]));
                self.free.extend(member.address.take());
            }
            (6, Some(_)) => self.delete_pod(cluster, index),
            _ => self.replace_pod(cluster, index),
        }
        self.changes += 1;
        index / MEMBERS
    }

    /// Its own slice stays, as it does until the garbage collector gets to it.
    fn delete_pod(&mut self, cluster: &Cluster, index: usize) {
        let member = &mut self.members[index];
        member.pod.take().inspect(|pod| cluster.delete(pod));
        self.free.extend(member.address.take());
    }

    fn replace_pod(&mut self, cluster: &Cluster, index: usize) {
        self.delete_pod(cluster, index);
        let member = &mut self.members[index];
        let mut pod: Value = etcd_plane::pod(&member.namespace, DISCOVERY, &member.hostname).into();
        pod["spec"]["nodeName"] = json!(NODE);
        // No kubelet runs that would end a longer one.
        pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
        member.pod = Some(cluster.create(pod));
        member.is_ready = self.rng.bool();
        self.give_address(cluster, index);
    }

    /// The Pod's own slice comes before its status, or after it, or stays stale.
    fn give_address(&mut self, cluster: &Cluster, index: usize) {
        let plane = &self.members[index - index % MEMBERS..];
        let is_unlisted = |address| plane.iter().take(MEMBERS).all(|m| !m.listed.contains(address));
        let unused = self.free.iter().position(is_unlisted);
        let member = &mut self.members[index];
        let address = self.free.remove(unused.expect("a free address")).unwrap();
        let pod = member.pod.as_ref().expect("a Pod");
        let mut register = || {
            if member.registered.replace(address.clone()).is_some() {
                cluster.replace(own_slice(pod, &address));
            } else {
                cluster.create(own_slice(pod, &address));
            }
        };
        let phase = if member.is_ready { "Running" } else { "Pending" };
        // A Pod that is Ready at its old address would refute a slice that came first.
        let order = self.rng.u8(u8::from(member.address.is_some())..3);
        if order == 0 {
            register();
        }
        cluster.patch_status(pod, Pod::status(phase, &[&address]));
        if order == 1 {
            register();
        }
        member.listed.push(address.clone());
        self.free.extend(member.address.replace(address));
    }

    /// The controller has caught up, so only an own slice can still have an old address.
    pub fn forget_old_addresses(&mut self) {
        for member in &mut self.members {
            member.listed = member.address.iter().chain(&member.registered).cloned().collect();
        }
    }

    /// The plane's Services and members, and the reverse names of its members' addresses.
    pub fn truths_of(&self, plane: usize) -> Vec<Truth> {
        let members = &self.members[plane * MEMBERS..][..MEMBERS];
        let service = |name, takes: fn(&&Member) -> bool| Truth {
            question: format!("{} A", etcd_plane::name(name, &members[0].namespace)),
            records: members.iter().filter(takes).filter_map(|m| m.address.clone()).collect(),
        };
        let mut truths = vec![service(DISCOVERY, |_| true), service(CLIENT, |m| m.is_ready)];
        for member in members {
            let name = format!("{}.{DISCOVERY}", member.hostname);
            let name = etcd_plane::name(&name, &member.namespace);
            let records = member.address.iter().cloned().collect();
            truths.push(Truth { question: format!("{name} A"), records });
            truths.extend(member.address.iter().map(|address| pointer(address, Some(&name))));
        }
        truths
    }

    /// Those of every plane, and of the addresses that no Pod has.
    pub fn truths(&self) -> Vec<Truth> {
        let free = self.free.iter().map(|address| pointer(address, None));
        (0..PLANES).flat_map(|plane| self.truths_of(plane)).chain(free).collect()
    }
}

fn pointer(address: &str, name: Option<&str>) -> Truth {
    let records = name.map(str::to_owned).into_iter().collect();
    Truth { question: format!("{address} PTR"), records }
}
