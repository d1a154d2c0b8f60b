//! The hosted kube-apiserver on a test host. It knows etcd only as `etcd-client`.

use std::fs;
use std::path::Path;
use std::time::Duration;

use http::{Method, Request, header};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::host::{Connected, Host};
use crate::support::process::Process;
use crate::support::{cluster, programs};

const TOKEN: &str = "hosted-admin-token";
const PATIENCE: Duration = Duration::from_secs(2);
/// As HyperShift's init container does, it asks each second and accepts any address.
const WAIT_FOR_ETCD_THEN_RUN: &str =
    r#"until getent ahosts etcd-client.hcp.svc; do sleep 1; done; exec "$@""#;

pub struct ApiServer {
    pub process: Process,
    client: kube::Client,
    runtime: Runtime,
    _host: Connected,
}

impl ApiServer {
    /// `dir` has the certificates.
    pub fn start(dir: &Path) -> Self {
        let host = Host::API_SERVER.connect();
        let address = host.0.address();
        fs::write(dir.join("tokens.csv"), format!("{TOKEN},admin,admin,system:masters\n")).unwrap();
        let process = Process::spawn(
            host.0
                .command("sh")
                .args(["-c", WAIT_FOR_ETCD_THEN_RUN, "sh"])
                .arg(programs::command("kube-apiserver").get_program())
                .current_dir(dir)
                .arg(format!("--bind-address={address}"))
                .arg(format!("--advertise-address={address}"))
                .arg(format!("--service-account-issuer=https://{address}:6443"))
                .args([
                    "--etcd-servers=http://etcd-client:2379",
                    "--tls-cert-file=apiserver.crt",
                    "--tls-private-key-file=apiserver.key",
                    "--service-account-key-file=apiserver.crt",
                    "--service-account-signing-key-file=apiserver.key",
                    "--token-auth-file=tokens.csv",
                    "--authorization-mode=RBAC",
                    "--endpoint-reconciler-type=none",
                    "--service-cluster-ip-range=172.16.0.0/24",
                ]),
        );
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(connect(dir));
        Self { process, client, runtime, _host: host }
    }

    /// Whether it is ready and has stored an object.
    pub fn stores(&self) -> bool {
        let object = json!({"metadata": {"generateName": "stored-"}});
        self.succeeds(Method::GET, "/readyz", String::new())
            && self.succeeds(Method::POST, "/api/v1/namespaces", object.to_string())
    }

    fn succeeds(&self, method: Method, path: &str, body: String) -> bool {
        let request = Request::builder().method(method).uri(path);
        let request = request.header(header::CONTENT_TYPE, "application/json");
        let reply = self.client.request_text(request.body(body.into_bytes()).unwrap());
        let reply = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, reply).await });
        matches!(reply, Ok(Ok(_)))
    }
}

async fn connect(dir: &Path) -> kube::Client {
    let kubeconfig = json!({
        "current-context": "hosted",
        "contexts": [{"name": "hosted", "context": {"cluster": "hosted", "user": "admin"}}],
        "users": [{"name": "admin", "user": {"token": TOKEN}}],
        "clusters": [{"name": "hosted", "cluster": {
            "server": format!("https://{}:6443", Host::API_SERVER.address()),
            "certificate-authority": dir.join("ca.crt"),
        }}],
    });
    let path = dir.join("hosted.kubeconfig");
    fs::write(&path, kubeconfig.to_string()).unwrap();
    let mut config = cluster::load(&path).await;
    // The client's own backoff would be counted as the server's time.
    config.default_retry = false;
    config.try_into().expect("build a client")
}
