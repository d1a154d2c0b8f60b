//! The manual's commands that need a cluster. `scripts/test` knows by this module's name to leave
//! them out where there is none.

use serde_json::json;

use super::examples::{self, Needs};
use super::shell::{Shell, Surroundings};
use crate::support::cluster::{Cluster, collection_path};
use crate::support::coredns::CoreDns;
use crate::support::objects::{Service, Slice, namespace};
use crate::support::slicedns::Slicedns;

const PLANE: &str = "clusters-demo";
const STALE: &str = "10.128.0.5";
const FRESH: &str = "10.128.4.17";

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_commands_that_need_a_cluster_work() {
    // Not the shared one, where `backfill --withdraw` would delete other tests' slices.
    let cluster = Cluster::start();
    cluster.create(namespace(PLANE));
    cluster.create(Service::headless(PLANE, "etcd-discovery"));
    cluster.create(Slice::controller(PLANE, "etcd-discovery", "a").member("etcd-0", STALE));
    cluster.create(Slice::self_registered(PLANE, "etcd-discovery", "etcd-0", FRESH));
    let backfilled = Slice::hand_made(PLANE, "kube-apiserver", "backfilled")
        .label("endpointslice.kubernetes.io/managed-by", "slicedns-backfill")
        .address("10.128.9.9");
    let slices = collection_path(&cluster.create(backfilled));

    let replica = Slicedns::watching(&cluster, &[]);
    let stock = CoreDns::watching(&cluster);
    let wired = CoreDns::forwarding_to(replica.addr);
    let surroundings = Surroundings {
        kubeconfig: cluster.kubeconfig(),
        stock_dns: stock.addr,
        wired_dns: wired.addr,
    };
    let printed =
        Shell::new(&replica, Some(surroundings)).run_all(&examples::needing(Needs::Cluster));

    assert!(printed.contains(STALE), "diff should show the hidden address: {printed}");
    assert!(printed.contains("rolebinding.rbac.authorization.k8s.io/slicedns-register created"));
    let of_backfill = "labelSelector=endpointslice.kubernetes.io/managed-by%3Dslicedns-backfill";
    assert_eq!(cluster.get(&format!("{slices}?{of_backfill}"))["items"], json!([]));
}
