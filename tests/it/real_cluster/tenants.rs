//! What one tenant can and can't do to another's names, as SECURITY.md states it.
//!
//! Each test writes its objects first and starts slicedns last, so every answer has seen them all.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::objects::{Pod, Service, Slice, namespace};
use crate::support::slicedns::{Slicedns, serve};

const SERVICE: &str = "tenants-db";
const WATCH_PODS: &str = "--pod-selector=app=tenants-db";

/// Two namespaces that each have the headless Service. The owner's member `db-0` has a running Pod
/// and a slice of its own.
struct Tenants {
    cluster: Arc<Cluster>,
    owner: String,
    other: String,
    address: &'static str,
    pod: Value,
}

impl Tenants {
    fn new(test: &str, address: &'static str) -> Self {
        let cluster = Cluster::shared();
        let owner = format!("tenants-{test}-owner");
        let other = format!("tenants-{test}-other");
        for name in [&owner, &other] {
            cluster.create(namespace(name));
            let selector = json!({ "app": SERVICE });
            cluster.create(Service::headless(name, SERVICE).spec("selector", selector));
        }
        let pod = cluster.create(member(&owner));
        cluster.patch_status(&pod, Pod::status("Running", &[address]));
        cluster.create(Slice::self_registered(&owner, SERVICE, "db-0", address).of_pod(&pod));
        Self { cluster, owner, other, address, pod }
    }

    /// The other tenant's slice, which gives its own `db-0` this address.
    fn claim(&self, address: &str) -> Slice {
        Slice::self_registered(&self.other, SERVICE, "db-0", address)
    }

    fn serve(&self, flags: &[&str]) -> Slicedns {
        let mut serve = serve();
        serve.arg("--kubeconfig").arg(self.cluster.kubeconfig());
        Slicedns::start(serve.args(["--service", SERVICE]).args(flags))
    }

    #[track_caller]
    fn expect_owners_address(&self, server: &Slicedns, address: &str) {
        let name = member_name(&self.owner);
        server.udp().expect(&format!("{name} A"), &format!("{name} 5 IN A {address}"));
    }
}

fn member(namespace: &str) -> Pod {
    Pod::member(namespace, SERVICE, "db-0").label("app", SERVICE)
}

fn member_name(namespace: &str) -> String {
    format!("db-0.{SERVICE}.{namespace}.svc.cluster.local.")
}

/// The address points to `db-0` of just these namespaces, in this order.
#[track_caller]
fn expect_pointers(server: &Slicedns, address: &str, namespaces: &[&str]) {
    let reply = server.udp().ask(&format!("{address} PTR"));
    let targets: Vec<String> = reply.message.answers.iter().map(|r| r.data.to_string()).collect();
    let expected: Vec<String> = namespaces.iter().map(|name| member_name(name)).collect();
    assert_eq!(targets, expected);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn any_slice_with_the_label_wins_in_its_namespace_even_over_a_live_pod() {
    let tenants = Tenants::new("label", "10.77.1.1");
    let mut newer: Value =
        Slice::self_registered(&tenants.owner, SERVICE, "db-0", "10.77.1.2").into();
    newer["metadata"]["name"] = "any-name".into();
    tenants.cluster.create(newer);
    tenants.expect_owners_address(&tenants.serve(&[WATCH_PODS]), "10.77.1.2");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_tenant_cannot_change_anothers_forward_names() {
    let tenants = Tenants::new("forward", "10.77.2.1");
    let mut successor = tenants.pod.clone();
    successor["metadata"]["uid"] = "made-up".into();
    tenants.cluster.create(tenants.claim("10.77.2.2").of_pod(&successor));
    let namesake = tenants.cluster.create(member(&tenants.other));
    tenants.cluster.patch_status(&namesake, Pod::status("Running", &["10.77.2.3"]));
    for flags in [&[][..], &[WATCH_PODS]] {
        tenants.expect_owners_address(&tenants.serve(flags), tenants.address);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_plain_claim_leads_anothers_ptr_unless_the_pod_is_watched() {
    let tenants = Tenants::new("plain", "10.77.3.1");
    tenants.cluster.create(tenants.claim(tenants.address));
    expect_pointers(&tenants.serve(&[]), tenants.address, &[&tenants.other, &tenants.owner]);
    let watching = tenants.serve(&[WATCH_PODS]);
    expect_pointers(&watching, tenants.address, &[&tenants.owner, &tenants.other]);
}

/// It looks just like a new Pod that was given the address, and registered before its status.
/// So its name is given, but never first.
#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_claim_for_a_pod_with_no_address_comes_after_the_holder() {
    let tenants = Tenants::new("pending", "10.77.4.1");
    let pending = tenants.cluster.create(member(&tenants.other));
    tenants.cluster.create(tenants.claim(tenants.address).of_pod(&pending));
    let server = tenants.serve(&[WATCH_PODS]);
    server.await_metric("slicedns_pod_reads_waiting", &[], ..1.0);
    expect_pointers(&server, tenants.address, &[&tenants.owner, &tenants.other]);
    tenants.expect_owners_address(&server, tenants.address);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_claim_is_the_only_ptr_of_a_service_that_is_not_served() {
    let tenants = Tenants::new("unserved", "10.77.5.1");
    let cluster_ip = "172.16.0.77";
    let web = Service::cluster_ip(&tenants.owner, "web", &[cluster_ip]);
    tenants.cluster.create(web.port("http", "TCP", 80));
    tenants.cluster.create(tenants.claim(cluster_ip));
    expect_pointers(&tenants.serve(&[WATCH_PODS]), cluster_ip, &[&tenants.other]);
}
