//! `check`, `status` and `explain --kubeconfig`, beside the real controller.
//!
//! `check` judges a whole cluster, so one test takes a cluster of its own through every state.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use http::Method;
use jiff::Timestamp;
use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use serde_json::{Value, json};

use super::backfill::plane::{Plane, items, name};
use crate::explain::json_of;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};
use crate::support::objects::{CONTROLLER, Pod, Service};
use crate::support::process::{Finished, Process, run};
use crate::support::{chart, programs, shipped, slicedns, wait};

/// A headless Service, one with a cluster IP, and one that only backfill's defaults name.
const SERVICES: [&str; 3] = ["etcd-client", "etcd-client-events", "kube-apiserver"];
const COREFILE: &str = ".:53 {
    errors
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        fallthrough in-addr.arpa ip6.arpa
    }
    cache 30
    reload
}
";

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn check_tells_the_truth_before_during_and_after_an_incident() {
    let cluster = Cluster::start();
    let controller = cluster.start_controllers(&["endpointslice-controller"]);
    let fleet = ["fine", "missing", "dead", "unready"].map(|name| Hosted::new(&cluster, name));
    fleet.iter().for_each(|hosted| hosted.await_members(&[1, 2]));

    a_missing_permission_is_named(&cluster);
    a_healthy_fleet_passes(&fleet[0].plane);
    a_change_in_flight_is_no_finding(&fleet[0], &controller);
    a_broken_installation_is_reported(&cluster);
    drop(controller);
    a_late_cache_gives_no_all_clear(&fleet[0]);
    a_late_controller_is_found(&fleet);
    a_correction_hides_no_lag(&fleet[3]);
}

fn a_missing_permission_is_named(cluster: &Cluster) {
    let end = run(&mut check(&cluster.reader_kubeconfig()));
    expect(&end, 2, &["list", "pods"]);
    // Backfill's account may list Pods, but not what shows whether slicedns is installed.
    let end = run(&mut check(&cluster.kubeconfig().with_file_name("fine.kubeconfig")));
    expect(&end, 2, &["list deployments", "4 healthy"]);
}

fn a_healthy_fleet_passes(plane: &Plane) {
    let cluster = plane.cluster;
    // The controller rightly leaves out a Pod whose Node is gone.
    let mut stranded = Value::from(
        Pod::member(plane.name, "none", "stranded")
            .label("app", "kube-apiserver")
            .label("hypershift.openshift.io/hosted-control-plane", plane.name),
    );
    stranded["spec"]["nodeName"] = "gone".into();
    let stranded = plane.report(&cluster.create(stranded), "Running", &["10.1.8.1"]);
    set_ready(cluster, &stranded, true);
    let end = run(&mut check(&cluster.kubeconfig()));
    expect(&end, 0, &["4 healthy, 0 with a late controller", "not installed", "None is needed"]);
    plane.remove(&stranded);
}

fn a_change_in_flight_is_no_finding(hosted: &Hosted, controller: &Process) {
    controller.signal(SIGSTOP);
    hosted.add_member(3);
    let (relay, kubeconfig) = recorded(hosted.plane.cluster);
    let checking = Process::spawn(&mut check(&kubeconfig));
    // A watch follows its list, so by now it has seen the Pods, and slices that lack them.
    for resource in ["pods", "endpointslices"] {
        relay.wait_for(2, |request| request.is(Verb::Watch, resource));
    }
    controller.signal(SIGCONT);
    expect(&checking.finish(), 0, &["4 healthy"]);
}

fn a_late_cache_gives_no_all_clear(hosted: &Hosted) {
    let cluster = hosted.plane.cluster;
    let (relay, kubeconfig) = recorded(cluster);
    let gate = Gate::held();
    let fault = Fault::Gate(gate.clone());
    relay.inject(move |request| request.is(Verb::Watch, "pods").then(|| fault.clone()));
    let checking = Process::spawn(&mut check(&kubeconfig));
    // It has two zones. Once each has listed the Pods, the Pods change, and no watch brings that.
    relay.wait_for(2, |request| request.is(Verb::Watch, "pods"));
    let members = hosted.members(2);
    members.iter().for_each(|pod| set_ready(cluster, pod, false));
    relay.wait_for(3, |request| request.is(Verb::Watch, "pods") && request.is_probe());

    gate.release();
    expect(&checking.finish(), 1, &["no longer ready"]);
    members.iter().for_each(|pod| set_ready(cluster, pod, true));
}

fn a_late_controller_is_found([fine, missing, dead, unready]: &[Hosted; 4]) {
    let cluster = fine.plane.cluster;
    let began = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    missing.add_member(3);
    dead.members(2).iter().for_each(|pod| dead.plane.remove(pod));
    for pod in unready.members(2) {
        set_ready(cluster, &pod, false);
    }
    let server = chart::replica(&cluster.kubeconfig());
    let (relay, kubeconfig) = recorded(cluster);
    let table = Process::spawn(&mut check(&kubeconfig));

    let end = run(check(&kubeconfig).arg("--output=json"));
    expect(&end, 1, &["late with: 3"]);
    let found: Value = serde_json::from_str(&end.stdout).unwrap();
    assert_eq!(found["healthy_planes"], 1, "{found:#}");
    assert_eq!(counts(&found), ["dead 3 0 2", "missing 0 3 2", "unready 3 0 2"], "{found:#}");
    for plane in items(&found["planes"]).filter(|plane| plane["namespace"] != "dead") {
        let since: Timestamp = plane["since"].as_str().expect("a time").parse().unwrap();
        assert!((began..Timestamp::now()).contains(&since), "{plane:#}");
    }
    let words = ["10.1.2.2", "was deleted", "no longer ready", "yet to list", "backfill.enabled"];
    expect(&table.finish(), 1, &words);

    let explain = |subject| {
        let mut explain = slicedns::command();
        json_of(explain.args(["explain", subject, "--kubeconfig"]).arg(&kubeconfig))
    };
    let of_name = explain("etcd-client.missing");
    assert_eq!(of_name["answers"][0]["records"], json!(["10.1.0.1", "10.1.0.2", "10.1.0.3"]));
    assert_eq!(of_name["late"][0]["served"], "10.1.0.3", "{of_name:#}");
    let behind_an_ip = explain("kube-apiserver.unready");
    assert_eq!(behind_an_ip["late"][0]["controller"], "10.1.2.2", "{behind_an_ip:#}");
    let of_namespace = explain("dead");
    assert_eq!(items(&of_namespace["late"]).count(), SERVICES.len(), "{of_namespace:#}");
    assert!(relay.requests(|request| request.method != Method::GET).is_empty());

    // The server doesn't follow `kube-apiserver`.
    wait::until("status to show the lag", || match counts(&status(&server)) {
        counts if counts == ["dead 2 0 1", "missing 0 2 1", "unready 2 0 1"] => Ok(()),
        counts => Err(counts.join(", ")),
    });
}

fn a_correction_hides_no_lag(hosted: &Hosted) {
    let cluster = hosted.plane.cluster;
    let backfill = hosted.plane.backfill(None, "--service etcd-* --service kube-* --grace 1s");
    hosted.await_members(&[1]);
    drop(backfill);

    let server = chart::replica(&cluster.kubeconfig());
    let end = run(check(&cluster.kubeconfig()).arg("--output=json"));
    expect(&end, 1, &["late with: 3"]);
    for found in [serde_json::from_str(&end.stdout).unwrap(), status(&server)] {
        assert!(counts(&found).contains(&"unready 0 0 0".into()), "{found:#}");
        let corrected = items(&found["planes"]).filter(|plane| plane["corrected"].is_string());
        assert_eq!(Vec::from_iter(corrected.map(|plane| &plane["namespace"])), ["unready"]);
    }
}

fn a_broken_installation_is_reported(cluster: &Cluster) {
    let check = || run(&mut check(&cluster.kubeconfig()));
    add_coredns(cluster);
    let namespace = Plane::new(cluster, "slicedns");
    install(cluster, "");
    expect(&check(), 1, &["slicedns/slicedns has 0 of 1 replicas ready", "describe pods"]);

    let [_, backfill] = [("slicedns", "10.1.9.1"), ("slicedns-backfill", "10.1.9.2")]
        .map(|(deployment, address)| run_replica(&namespace, deployment, address));
    namespace.await_addresses(CONTROLLER, &["10.1.9.1"]);
    let unwired = check();
    expect(&unwired, 1, &["isn't wired"]);
    take_next_step(&unwired);
    expect(&check(), 0, &["is wired", "Next step: None"]);

    set_ready(cluster, &backfill, false);
    expect(&check(), 1, &["slicedns/slicedns-backfill has 0 of 1 replicas ready"]);
    set_ready(cluster, &backfill, true);

    install(cluster, "--set 'services={etcd-discovery,db}'");
    let at_odds = check();
    expect(&at_odds, 1, &["which slicedns doesn't serve", "slicedns serves db"]);
    take_next_step(&at_odds);
    expect(&check(), 0, &["is wired"]);

    sh(cluster, "kubectl --namespace slicedns delete deployments --all");
    let abandoned = check();
    expect(&abandoned, 1, &["wired to slicedns, which isn't running"]);
    take_next_step(&abandoned);
    let config_map = cluster.get("/api/v1/namespaces/kube-system/configmaps/coredns");
    assert_eq!(config_map["data"]["Corefile"], COREFILE);
}

/// A plane whose Services each have Pods of their own. Member M of Service S is at 10.1.S.M.
struct Hosted<'a> {
    plane: Plane<'a>,
}

impl<'a> Hosted<'a> {
    fn new(cluster: &'a Cluster, namespace: &'static str) -> Self {
        let plane = Plane::new(cluster, namespace);
        let [headless, with_cluster_ip @ ..] = SERVICES;
        let service = Service::headless(namespace, headless).port("client", "TCP", 2379);
        cluster.create(service.spec("selector", json!({ "app": headless })));
        with_cluster_ip.into_iter().for_each(|service| drop(plane.service(service)));
        let hosted = Self { plane };
        hosted.add_member(1);
        hosted.add_member(2);
        hosted
    }

    fn add_member(&self, member: u8) {
        for (index, service) in SERVICES.iter().enumerate() {
            let name = format!("{service}-{member}");
            let mut pod = Pod::member(self.plane.name, service, &name)
                .label("app", service)
                .label("hypershift.openshift.io/hosted-control-plane", self.plane.name);
            if service.starts_with("etcd") {
                pod = pod.label("statefulset.kubernetes.io/pod-name", &name);
            }
            let pod = self.plane.run(pod, "Running", &[&format!("10.1.{index}.{member}")]);
            set_ready(self.plane.cluster, &pod, true);
        }
    }

    fn members(&self, member: u8) -> [Value; 3] {
        let pods = format!("/api/v1/namespaces/{}/pods", self.plane.name);
        SERVICES.map(|service| self.plane.cluster.get(&format!("{pods}/{service}-{member}")))
    }

    fn await_members(&self, members: &[u8]) {
        let addresses = |index| members.iter().map(move |member| format!("10.1.{index}.{member}"));
        let all: Vec<_> = (0..SERVICES.len()).flat_map(addresses).collect();
        self.plane.await_addresses(CONTROLLER, &all);
    }
}

fn set_ready(cluster: &Cluster, pod: &Value, is_ready: bool) {
    let status = if is_ready { "True" } else { "False" };
    let now = Timestamp::now().to_string();
    let condition = json!({ "type": "Ready", "status": status, "lastTransitionTime": now });
    cluster.patch_status(pod, json!({ "conditions": [condition] }));
}

/// What kubeadm leaves in kube-system.
fn add_coredns(cluster: &Cluster) {
    let config_maps = [
        ("coredns", "Corefile", COREFILE),
        ("kubeadm-config", "ClusterConfiguration", "networking:\n  podSubnet: 10.1.0.0/16\n"),
    ];
    for (name, key, text) in config_maps {
        let metadata = json!({ "namespace": "kube-system", "name": name });
        let data = json!({ key: text });
        cluster.create(
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data }),
        );
    }
    let mut pod =
        Value::from(Pod::member("kube-system", "dns", "dns").label("k8s-app", "kube-dns"));
    pod["spec"]["containers"] = json!([{ "name": "coredns", "image": "coredns:v1.13.1" }]);
    pod["spec"]["volumes"] = json!([{ "name": "config", "configMap": { "name": "coredns" } }]);
    cluster.create(pod);
}

/// No Pod runs here to write the endpoints of a selectorless Service, so the controller does.
fn install(cluster: &Cluster, flags: &str) {
    let chart = shipped("deploy/helm/slicedns");
    let script = format!(
        "helm template slicedns '{}' --namespace slicedns --no-hooks --set replicas=1 \
           --set service.selectorless=false --set backfill.enabled=true --set backfill.replicas=1 \
           {flags} | kubectl --namespace slicedns apply --validate=false --filename -",
        chart.display()
    );
    sh(cluster, &script);
}

fn run_replica(namespace: &Plane, deployment: &str, address: &str) -> Value {
    let cluster = namespace.cluster;
    let path = format!("/apis/apps/v1/namespaces/slicedns/deployments/{deployment}");
    let deployment = cluster.get(&path);
    let mut pod = deployment["spec"]["template"].clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["namespace"] = namespace.name.into();
    pod["metadata"]["name"] = name(&deployment).into();
    pod["spec"]["nodeName"] = namespace.name.into();
    namespace.report(&cluster.create(pod), "Running", &[address])
}

fn check(kubeconfig: &Path) -> Command {
    let mut check = slicedns::command();
    check.arg("check").arg("--kubeconfig").arg(kubeconfig);
    check
}

fn status(server: &slicedns::Slicedns) -> Value {
    json_of(slicedns::command().args(["status", &format!("--admin={}", server.admin)]))
}

/// The administrator's kubeconfig, by way of a relay that records the requests.
fn recorded(cluster: &Cluster) -> (HttpRelay, PathBuf) {
    let relay = HttpRelay::start(cluster);
    let admin: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
    let url = relay.url(admin["users"][0]["user"]["token"].as_str().unwrap());
    let kubeconfig = cluster.write_kubeconfig_for("recorded", &url, json!({}));
    (relay, kubeconfig)
}

/// `NAMESPACE WRONG MISSING WITH_CLUSTER_IP` for each plane that is listed, sorted.
fn counts(found: &Value) -> Vec<String> {
    let line = |plane: &Value| {
        let [wrong, missing, ip] = ["wrong", "missing", "with_cluster_ip"].map(|key| &plane[key]);
        format!("{} {wrong} {missing} {ip}", plane["namespace"].as_str().unwrap())
    };
    let mut lines: Vec<_> = items(&found["planes"]).map(line).collect();
    lines.sort();
    lines
}

#[track_caller]
fn expect(end: &Finished, code: i32, parts: &[&str]) {
    let all = format!("{}{}", end.stdout, end.stderr);
    assert_eq!(end.status.code(), Some(code), "{all}");
    for part in parts {
        assert!(all.contains(part), "{part:?} is not in\n{all}");
    }
}

/// Pastes the last line of a report into a shell. It names its own kubeconfig.
#[track_caller]
fn take_next_step(check: &Finished) {
    expect(&run(&mut shell(check.stdout.lines().last().unwrap())), 0, &[]);
}

#[track_caller]
fn sh(cluster: &Cluster, script: &str) {
    expect(&run(shell(script).env("KUBECONFIG", cluster.kubeconfig())), 0, &[]);
}

fn shell(script: &str) -> Command {
    let tools = [slicedns::command(), programs::command("kubectl"), programs::command("helm")];
    let folders = tools.iter().map(|tool| Path::new(tool.get_program()).parent().unwrap());
    let mut bash = programs::command("bash");
    bash.args(["-euo", "pipefail", "-c", script]).env("PATH", env::join_paths(folders).unwrap());
    bash
}
