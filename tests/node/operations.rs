//! slicedns is rolled out, breaks, and is upgraded and removed, while clients keep asking.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::harness::plane::NAMESPACE;
use crate::harness::shell::{get, node_dir, sh, sh_until, try_sh, until};
use crate::harness::{cluster_dns, manual};
use crate::support::objects::{Service, Slice, namespace};
use crate::support::shipped;

const KUBECTL: &str = "kubectl -n slicedns";
const REPLICAS: &str = "-n slicedns pods -l app.kubernetes.io/name=slicedns";
const LIVE: &str = "10.244.0.252";
const DEAD: &str = "10.244.0.251";
const HELM_TEST: &str = "helm test slicedns --namespace slicedns --logs";
/// The commit of the last release.
const RELEASED: &str = "3b7d5ef";

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn a_hung_or_killed_replica_costs_hardly_any_stock_answers() {
    let member = Member::served_by_slicedns();

    let tally = member.ask_during(|| {
        for replica in replica_names().iter() {
            signal(replica, "STOP");
            await_endpoints(2);
            signal(replica, "CONT");
            await_endpoints(3);

            let container = container_of(replica);
            signal(replica, "KILL");
            until("a new container", || {
                (container_of(replica) != container).then_some(()).ok_or("")
            });
            sh(&format!("{KUBECTL} wait --for condition=Ready --timeout 90s pod {replica}"));
            await_endpoints(3);
        }
    });
    println!("six faults: {tally:?}");
    // The mean is under one a fault, but which replica a query meets is chance. With a single try,
    // CoreDNS gives dozens or hundreds.
    assert!(tally.stock <= 15 && tally.lost == 0, "{tally:?}");
}

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn the_last_releases_chart_is_upgraded_rolled_back_and_uninstalled() {
    if manual::is_installed() {
        manual::uninstall();
        sh(&format!("{KUBECTL} wait --for delete --timeout 90s pods --all"));
    }
    let repository = shipped("").display().to_string();
    sh(&format!(
        "mkdir -p released
         git -c safe.directory='*' -C '{repository}' archive {RELEASED} deploy/helm | tar -x -C released"
    ));
    sh(&manual::install_command().replace("deploy/helm", "released/deploy/helm"));
    let member = Member::served_by_slicedns();

    // Each of the two rollouts replaces every replica, with the controller stopped.
    let tally = member.ask_during(|| {
        let released = replica_names();
        manual::upgrade("");
        sh(&format!("{KUBECTL} rollout status deployment slicedns"));
        assert_ne!(replica_names(), released);
        sh("kubectl label namespace slicedns pod-security.kubernetes.io/enforce=restricted");
        assert!(sh(HELM_TEST).contains("answered by slicedns-"));
        sh("helm rollback slicedns --namespace slicedns --wait");
    });
    assert_eq!((tally.stock, tally.lost), (0, 0), "{tally:?}");

    // With every replica gone, the wiring fails open.
    let tally = member.ask_during(|| {
        sh(&manual::command("Remove", "--replicas 0"));
        member.await_addresses(&[DEAD, LIVE]);
        manual::upgrade("--set replicas=0");
        await_endpoints(0);
    });
    assert!(tally.stock > 0 && tally.lost == 0, "{tally:?}");
    let failed = try_sh(HELM_TEST);
    assert!(!failed.status.success() && failed.stdout.contains("bypasses slicedns"), "{failed:?}");
    sh(&format!("{KUBECTL} delete pod slicedns-test"));

    // So it does with the Service gone too, whose address then drops the queries.
    let tally = member.ask_during(|| {
        manual::uninstall();
        sh_until(&format!(r#"test -z "$({KUBECTL} get pods,services,endpointslices -o name)""#));
    });
    assert!(tally.stock > 0 && tally.lost == 0, "{tally:?}");

    manual::unwire();
    assert!(!cluster_dns::corefile().contains(manual::ADDRESS));
    member.await_addresses(&[DEAD, LIVE]);
}

fn replica_names() -> Vec<String> {
    let pods = get(REPLICAS)["items"].take();
    let name = |pod: &Value| pod["metadata"]["name"].as_str().unwrap().to_owned();
    pods.as_array().unwrap().iter().map(name).collect()
}

fn container_of(replica: &str) -> String {
    let path = "{.status.containerStatuses[0].containerID}";
    sh(&format!("{KUBECTL} get pod {replica} -o 'jsonpath={path}'")).replace("containerd://", "")
}

fn signal(replica: &str, signal: &str) {
    sh(&format!("ctr -n k8s.io tasks kill --signal {signal} {}", container_of(replica)));
}

/// Waits until slicedns's own Service has so many.
fn await_endpoints(count: usize) {
    sh_until(&format!(
        "{KUBECTL} get endpointslices -l kubernetes.io/service-name=slicedns \
         -o 'jsonpath={{..addresses[0]}}' | wc -w | grep -x {count}"
    ));
}

/// A member whose answer shows who gave it: slicedns has its own slice alone, and stock CoreDNS adds
/// the controller's dead address.
struct Member {
    name: String,
}

#[derive(Debug, Default)]
struct Tally {
    right: usize,
    stock: usize,
    /// No reply, or one with no live address.
    lost: usize,
}

impl Member {
    fn served_by_slicedns() -> Self {
        let objects: [Value; 4] = [
            namespace(NAMESPACE),
            Service::headless(NAMESPACE, "etcd-discovery").into(),
            Slice::controller(NAMESPACE, "etcd-discovery", "late").member("etcd-9", DEAD).into(),
            Slice::self_registered(NAMESPACE, "etcd-discovery", "etcd-9", LIVE).into(),
        ];
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": objects });
        fs::write(node_dir().join("member.json"), list.to_string()).unwrap();
        sh("kubectl apply -f member.json");
        let member = Self { name: format!("etcd-9.etcd-discovery.{NAMESPACE}.svc.cluster.local") };
        manual::deploy();
        await_endpoints(3);
        member.await_addresses(&[LIVE]);
        manual::verify();
        member
    }

    fn await_addresses(&self, addresses: &[&str]) {
        let addresses: Vec<String> = addresses.iter().map(ToString::to_string).collect();
        cluster_dns::await_addresses(&self.name, &addresses);
    }

    /// Asks the cluster's DNS about 160 times a second. Each query has a thread of its own, so that
    /// a slow answer doesn't thin them out.
    fn ask_during(&self, steps: impl FnOnce()) -> Tally {
        let (replies, received) = mpsc::channel();
        thread::scope(|scope| {
            let (_running, stopped) = mpsc::channel::<()>();
            scope.spawn(move || {
                while stopped.recv_timeout(Duration::from_millis(6))
                    == Err(RecvTimeoutError::Timeout)
                {
                    let replies = replies.clone();
                    let question = format!("{} A", self.name);
                    // Not scoped: it ends with its query's timeout, which `received` waits for.
                    thread::spawn(move || {
                        drop(replies.send(cluster_dns::client().try_ask(&question)))
                    });
                }
            });
            steps();
        });
        let mut tally = Tally::default();
        for reply in received {
            let text = reply.map(|reply| reply.to_string()).unwrap_or_default();
            match (text.contains(LIVE), text.contains(DEAD)) {
                (true, false) => tally.right += 1,
                (true, true) => tally.stock += 1,
                (false, _) => tally.lost += 1,
            }
        }
        assert!(tally.right + tally.stock > 0, "{tally:?}");
        tally
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        try_sh(&format!("kubectl -n {NAMESPACE} delete services,endpointslices --all"));
    }
}
