//! Changes to the cluster, each told to the model. Every namespace has one member, `etcd-0`.

use std::net::Ipv4Addr;
use std::sync::Mutex;

use fastrand::Rng;
use serde_json::{Value, json};

use super::model::{Model, Source};
use crate::support::cluster::Cluster;
use crate::support::objects::{Pod, Service, Slice, namespace};

pub const SERVICE: &str = "etcd";

pub fn name(index: usize) -> String {
    format!("etcd-0.{SERVICE}.plane-{index}.svc.cluster.local")
}

/// One namespace. Those with an odd index have Pods, and the others only slices.
pub struct Plane<'a> {
    model: &'a Mutex<Model>,
    index: usize,
    namespace: String,
    addresses_used: u32,
    /// The address in the controller's slice, and in the member's own.
    controller: Option<String>,
    own: Option<String>,
    pod: Option<Value>,
}

impl<'a> Plane<'a> {
    pub fn create(cluster: &Cluster, model: &'a Mutex<Model>, index: usize, rng: &mut Rng) -> Self {
        let name = format!("plane-{index}");
        cluster.create(namespace(&name));
        cluster.create(
            Service::headless(&name, SERVICE)
                .spec("selector", json!({ "app": "etcd" }))
                .spec("publishNotReadyAddresses", json!(true)),
        );
        let mut plane = Self {
            model,
            index,
            namespace: name,
            addresses_used: 0,
            controller: None,
            own: None,
            pod: None,
        };
        plane.change(cluster, rng);
        plane
    }

    pub fn change(&mut self, cluster: &Cluster, rng: &mut Rng) {
        if self.index % 2 == 1 {
            self.change_pod(cluster, rng);
        } else {
            self.change_slices(cluster, rng);
        }
    }

    fn change_slices(&mut self, cluster: &Cluster, rng: &mut Rng) {
        let address = self.new_address();
        let choice = rng.u8(..4);
        if choice == 0 || self.controller.is_none() {
            self.allow(Some(self.own.as_ref().unwrap_or(&address)));
            self.write_controller_slice(cluster, &address);
        } else if choice == 1 && self.own.is_some() {
            self.allow(self.controller.as_deref());
            cluster.delete(&self.own_slice(&address).into());
            self.own = None;
        } else {
            self.allow(Some(&address));
            self.write_own_slice(cluster, &address);
        }
        self.acknowledge(Source::Slice);
    }

    /// Moves, finishes, deletes or replaces the Pod. Slices are left stale unless it gets an address.
    fn change_pod(&mut self, cluster: &Cluster, rng: &mut Rng) {
        let Some(pod) = self.pod.clone() else {
            return self.start_pod(cluster, rng);
        };
        let is_live = pod["status"]["phase"] == "Running";
        match rng.u8(..6) {
            0 | 1 if is_live => self.give_address(cluster, &pod, rng),
            2 if is_live => {
                self.allow(None);
                self.pod = Some(cluster.patch_status(&pod, json!({ "phase": "Failed" })));
                self.acknowledge(Source::Pod);
            }
            3 => self.delete_pod(cluster, &pod),
            _ => {
                self.delete_pod(cluster, &pod);
                self.start_pod(cluster, rng);
            }
        }
    }

    fn delete_pod(&mut self, cluster: &Cluster, pod: &Value) {
        self.allow(None);
        cluster.delete(pod);
        self.pod = None;
        self.acknowledge(Source::Pod);
    }

    fn start_pod(&mut self, cluster: &Cluster, rng: &mut Rng) {
        let pod = Pod::member(&self.namespace, SERVICE, "etcd-0").label("app", "etcd");
        self.give_address(cluster, &cluster.create(pod), rng);
    }

    /// Each of the two slices follows the Pod or stays stale, by chance.
    fn give_address(&mut self, cluster: &Cluster, pod: &Value, rng: &mut Rng) {
        let address = self.new_address();
        self.allow(Some(&address));
        self.pod = Some(cluster.patch_status(pod, Pod::status("Running", &[&address])));
        self.acknowledge(Source::Pod);
        if rng.bool() {
            self.write_own_slice(cluster, &address);
            self.acknowledge(Source::Slice);
        }
        if rng.bool() {
            self.write_controller_slice(cluster, &address);
            self.acknowledge(Source::Slice);
        }
    }

    fn own_slice(&self, address: &str) -> Slice {
        Slice::self_registered(&self.namespace, SERVICE, "etcd-0", address)
    }

    fn write_own_slice(&mut self, cluster: &Cluster, address: &str) {
        self.write(cluster, self.own_slice(address), self.own.is_some());
        self.own = Some(address.into());
    }

    fn write_controller_slice(&mut self, cluster: &Cluster, address: &str) {
        let slice = Slice::controller(&self.namespace, SERVICE, "a").member("etcd-0", address);
        self.write(cluster, slice, self.controller.is_some());
        self.controller = Some(address.into());
    }

    fn write(&self, cluster: &Cluster, slice: Slice, exists: bool) {
        let slice = match &self.pod {
            Some(pod) => slice.of_pod(pod),
            None => slice,
        };
        if exists {
            cluster.replace(slice);
        } else {
            cluster.create(slice);
        }
    }

    /// From `10.INDEX.0.0/16`, so that an answer tells which write it came from.
    fn new_address(&mut self) -> String {
        self.addresses_used += 1;
        let network = 0x0a00_0000 + ((self.index as u32) << 16);
        Ipv4Addr::from_bits(network + self.addresses_used).to_string()
    }

    fn allow(&self, address: Option<&str>) {
        let text = match address {
            Some(address) => format!("{}. 5 IN A {address}", name(self.index)),
            None => "NXDOMAIN".into(),
        };
        self.model.lock().unwrap().allow(self.index, text);
    }

    fn acknowledge(&self, source: Source) {
        self.model.lock().unwrap().acknowledge(self.index, source);
    }
}
