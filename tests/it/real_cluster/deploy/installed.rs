//! The manifests on a real API server.

use std::fs;
use std::process::Command;

use http::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::release::REPLICAS;
use super::{arguments, base, chart, object, output};
use crate::support::cluster::Cluster;
use crate::support::objects::{Pod, Service, Slice, namespace};
use crate::support::process::{Finished, run};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{programs, shipped, wait};

fn kubectl(cluster: &Cluster) -> Command {
    let mut kubectl = programs::command("kubectl");
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig());
    kubectl
}

fn run_with_file(kubectl: &mut Command, text: &str) -> Finished {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    run(kubectl.arg("--filename").arg(file.path()))
}

#[track_caller]
pub fn apply(cluster: &Cluster, namespace: &str, manifest: &str) {
    let args = ["apply", "--validate=strict", "--warnings-as-errors", "--namespace", namespace];
    let applied = run_with_file(kubectl(cluster).args(args), manifest);
    assert!(applied.status.success(), "{}", applied.stderr);
}

pub fn create_namespace(cluster: &Cluster, name: &str, level: &str) {
    let mut namespace = namespace(name);
    namespace["metadata"]["labels"] = json!({ "pod-security.kubernetes.io/enforce": level });
    cluster.create(namespace);
}

/// Pod Security enforces on Pods only, so a workload that applies shows nothing about it.
pub fn create_pod_of(cluster: &Cluster, namespace: &str, workload: &Value) -> Result<(), String> {
    let mut pod = workload["spec"]["template"].clone();
    pod["metadata"]["name"] = "from-the-template".into();
    let path = format!("/api/v1/namespaces/{namespace}/pods?fieldValidation=Strict");
    cluster.request(Method::POST, &path, Some(&pod)).map(drop).map_err(|error| error.to_string())
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn the_base_applies_unedited_and_its_pod_is_admitted_as_restricted() {
    let cluster = Cluster::shared();
    let base = base();
    apply(&cluster, "slicedns", &base);
    let mut deployment = object(&base, "Deployment");
    assert!(!deployment.to_string().contains("runAsUser"));
    create_pod_of(&cluster, "slicedns", &deployment).unwrap();

    deployment["spec"]["template"]["spec"]["securityContext"] = json!({});
    let refusal = create_pod_of(&cluster, "slicedns", &deployment).unwrap_err();
    assert!(refusal.contains("restricted:"), "{refusal}");
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn the_chart_applies_with_other_values_and_its_pod_is_admitted_as_restricted() {
    let cluster = Cluster::shared();
    create_namespace(&cluster, "chart-values", "restricted");
    let settings = [
        r#"image={"repository":"example.invalid/dns","tag":"1","pullSecrets":["pull"]}"#,
        r#"service.clusterIP="172.16.0.153""#,
        r#"nodeSelector.role="infra""#,
        r#"tolerations=[{"key":"infra","operator":"Exists"}]"#,
        r#"affinity={"podAntiAffinity":{}}"#,
        r#"extraArgs=["--log-format=json"]"#,
        "services=[]",
    ];
    let manifest = chart("chart-values", &settings);
    apply(&cluster, "chart-values", &manifest);
    create_pod_of(&cluster, "chart-values", &object(&manifest, "Deployment")).unwrap();
    let service = cluster.get("/api/v1/namespaces/chart-values/services/slicedns");
    assert_eq!(service["spec"]["clusterIP"], "172.16.0.153");
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn host_network_replicas_need_a_privileged_namespace_and_do_not_surge() {
    let cluster = Cluster::shared();
    create_namespace(&cluster, "chart-host", "privileged");
    create_namespace(&cluster, "chart-baseline", "baseline");
    let manifest = chart("chart-host", &["hostNetwork.enabled=true", "hostNetwork.dnsPort=5300"]);
    apply(&cluster, "chart-host", &manifest);
    assert!(arguments(&manifest).contains(&"--listen=[::]:5300".into()));

    let deployment = object(&manifest, "Deployment");
    assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"], 0);
    create_pod_of(&cluster, "chart-host", &deployment).unwrap();
    let refusal = create_pod_of(&cluster, "chart-baseline", &deployment).unwrap_err();
    assert!(refusal.contains("hostNetwork"), "{refusal}");
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn the_register_example_applies_and_its_account_may_write_a_slice() {
    let cluster = Cluster::shared();
    create_namespace(&cluster, "example-set", "restricted");
    let [roles, example] = ["role", "statefulset"].map(|name| {
        fs::read_to_string(shipped(&format!("deploy/examples/register-{name}.yaml"))).unwrap()
    });
    apply(&cluster, "example-set", &format!("{roles}---\n{example}"));
    create_pod_of(&cluster, "example-set", &object(&example, "StatefulSet")).unwrap();
    wait::until("the binding to take effect", || {
        let ask = ["auth", "can-i", "create", "endpointslices", "--namespace=example-set"];
        let answer =
            run(kubectl(&cluster).args(ask).arg("--as=system:serviceaccount:example-set:etcd"));
        answer.status.success().then_some(()).ok_or(answer.stdout)
    });
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn the_charts_arguments_and_token_can_sync_but_not_write_a_slice_or_read_a_secret() {
    let cluster = Cluster::shared();
    let manifest = chart("chart-token", &[]);
    cluster.create(namespace("chart-token"));
    apply(&cluster, "chart-token", &manifest);
    let pod = &object(&manifest, "Deployment")["spec"]["template"]["spec"];
    let account = pod["serviceAccountName"].as_str().unwrap();
    let token = output(kubectl(&cluster).args(["-n", "chart-token", "create", "token", account]));
    let kubeconfig = cluster.write_kubeconfig("chart-token", cluster.addr, token.trim());

    // This member has no slice, so an answer shows that the witness is on.
    let service = Service::headless("chart-token", "etcd-discovery");
    cluster.create(service.spec("selector", json!({ "app": "etcd" })));
    let member = Pod::member("chart-token", "etcd-discovery", "etcd-0")
        .label("app", "etcd")
        .label("statefulset.kubernetes.io/pod-name", "etcd-0");
    cluster.patch_status(&cluster.create(member), Pod::status("Running", &["10.131.7.5"]));

    let mut args = arguments(&manifest);
    args.retain(|arg| !arg.starts_with("--listen=") && !arg.starts_with("--admin-listen="));
    let server =
        Slicedns::start(slicedns::command().args(args).arg("--kubeconfig").arg(&kubeconfig));
    server.udp().eventually(
        "etcd-0.etcd-discovery.chart-token.svc.cluster.local A",
        "etcd-0.etcd-discovery.chart-token.svc.cluster.local. 5 IN A 10.131.7.5",
    );
    // So do the Services that clients use, a shard's too.
    let shard = Pod::member("chart-token", "etcd-discovery-events", "etcd-events-0")
        .label("app", "etcd-events")
        .label("statefulset.kubernetes.io/pod-name", "etcd-events-0");
    cluster.patch_status(&cluster.create(shard), Pod::status("Running", &["10.131.7.7"]));
    for (service, app, address) in
        [("etcd-client", "etcd", "10.131.7.5"), ("etcd-client-events", "etcd-events", "10.131.7.7")]
    {
        cluster.create(
            Service::headless("chart-token", service).spec("selector", json!({ "app": app })),
        );
        let name = format!("{service}.chart-token.svc.cluster.local");
        server.udp().eventually(&format!("{name} A"), &format!("{name}. 5 IN A {address}"));
    }
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        let path = pod["containers"][0][probe]["httpGet"]["path"].as_str().unwrap();
        assert_eq!(server.get(path).status, 200, "{probe}");
    }

    let as_slicedns = |args: &[&str]| {
        let mut kubectl = programs::command("kubectl");
        kubectl.arg("--kubeconfig").arg(&kubeconfig).arg("--namespace=chart-token").args(args);
        kubectl
    };
    let slice = Slice::self_registered("chart-token", "etcd-discovery", "etcd-0", "10.131.7.6");
    let slice = Value::from(slice).to_string();
    for refused in [
        run_with_file(&mut as_slicedns(&["create", "--validate=false"]), &slice),
        run(&mut as_slicedns(&["get", "secrets"])),
        run(&mut as_slicedns(&["get", "secret", "any"])),
    ] {
        assert!(refused.stderr.contains("(Forbidden)"), "{refused:?}");
    }
    for rule in object(&manifest, "ClusterRole")["rules"].as_array().unwrap() {
        assert_eq!(rule["verbs"], json!(["list", "watch"]));
    }
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn one_ready_replica_may_be_evicted_and_then_only_an_unready_one() {
    let cluster = Cluster::start();
    cluster.create(namespace("slicedns"));
    apply(&cluster, "slicedns", &chart("slicedns", &[]));
    let controllers = cluster.start_controllers(&[
        "deployment-controller",
        "replicaset-controller",
        "disruption-controller",
    ]);
    let three_pods = || {
        controllers.wait_until_ready(|| {
            let pods =
                cluster.get(&format!("/api/v1/namespaces/slicedns/pods?{REPLICAS}"))["items"]
                    .clone();
            serde_json::from_value::<[Value; 3]>(pods)
        })
    };
    let evict = |pod: &Value| {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/slicedns/pods/{name}/eviction");
        let eviction =
            json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name } });
        run_with_file(kubectl(&cluster).args(["create", "--raw", &path]), &eviction.to_string())
    };
    let set_status = |pod: &Value, status| {
        let mut pod = pod.clone();
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        cluster.patch_status(&pod, status);
    };
    let await_healthy = |count: u32| {
        wait::until(&format!("the budget to count {count} healthy Pods"), || {
            let path = "/apis/policy/v1/namespaces/slicedns/poddisruptionbudgets/slicedns";
            let status = cluster.get(path)["status"].clone();
            (status["currentHealthy"] == count).then_some(()).ok_or(status)
        });
    };

    let pods = three_pods();
    for (pod, address) in pods.iter().zip(["10.128.0.1", "10.128.0.2", "10.128.0.3"]) {
        set_status(pod, Pod::status("Running", &[address]));
    }
    await_healthy(3);
    let first = evict(&pods[0]);
    let second = evict(&pods[1]);
    assert!(first.status.success(), "{first:?}");
    assert!(second.stderr.contains("would violate the pod's disruption budget"), "{second:?}");

    // The budget is now broken, and the default policy would refuse this too.
    set_status(&pods[1], json!({ "conditions": [{ "type": "Ready", "status": "False" }] }));
    await_healthy(1);
    let unready = evict(&pods[1]);
    assert!(unready.status.success(), "{unready:?}");
}
