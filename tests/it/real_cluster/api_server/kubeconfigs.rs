//! Kubeconfigs as people have them, each given to kubectl and to slicedns.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::fixture::*;
use crate::fixtures::save;
use crate::support::cluster::{Cluster, READER_TOKEN};
use crate::support::process::{Process, run};
use crate::support::slicedns::{Slicedns, serve};
use crate::support::tcp_relay::{Network, TcpRelay};
use crate::support::{ports, programs, wait};

/// The reader's kubeconfig, with these fields added to its cluster, and with this user.
fn write(cluster: &Cluster, dir: &Path, fields: &Value, user: &Value) -> PathBuf {
    let text = fs::read_to_string(cluster.reader_kubeconfig()).unwrap();
    let mut config: Value = serde_json::from_str(&text).unwrap();
    let cluster_fields = config["clusters"][0]["cluster"].as_object_mut().unwrap();
    cluster_fields.extend(fields.as_object().unwrap().clone());
    config["users"] = json!([
        { "name": "unused", "user": { "auth-provider": { "name": "oidc", "config": null } } },
        { "name": "test", "user": user },
    ]);
    config["contexts"].as_array_mut().unwrap().push(json!({ "name": "unused", "context": {} }));
    save(dir, "kubeconfig", &config.to_string())
}

fn kubectl_get() -> Command {
    let mut kubectl = programs::command("kubectl");
    kubectl.args(["get", "--raw", "/api/v1/services?limit=1"]);
    kubectl
}

/// A SOCKS5 and HTTP proxy that leads to `upstream`, whichever host is asked for.
fn start_proxy(upstream: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = listener.local_addr().unwrap();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || tunnel(client, upstream));
        }
    });
    addr
}

fn tunnel(mut client: TcpStream, upstream: SocketAddr) -> io::Result<u64> {
    let mut message = [0; 512];
    client.peek(&mut message)?;
    if message[0] == 5 {
        // Each side waits for the other, so one read is one message.
        for reply in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]] {
            let _ = client.read(&mut message)?;
            client.write_all(reply)?;
        }
    } else {
        read_head(&client);
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut server = TcpStream::connect(upstream)?;
    let mut from_server = server.try_clone()?;
    let mut to_client = client.try_clone()?;
    thread::spawn(move || io::copy(&mut from_server, &mut to_client));
    io::copy(&mut client, &mut server)
}

fn read_head(client: &TcpStream) -> String {
    let lines = BufReader::new(client).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn what_works_for_kubectl_works_for_slicedns() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "kubeconfigs", &[1]);
    let dir = TempDir::new().unwrap();
    save(dir.path(), "token", &format!("{READER_TOKEN}\r\n"));
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "kind": "ExecCredential",
        "status": { "token": READER_TOKEN },
    });
    let plugin = save(dir.path(), "plugin", &format!("#!/bin/sh\necho '{credential}'\n"));
    fs::set_permissions(plugin, fs::Permissions::from_mode(0o755)).unwrap();
    let exec = json!({
        "apiVersion": credential["apiVersion"], "command": "./plugin", "args": null,
        "env": [{"name": "UNSET", "value": null}],
        "interactiveMode": "", "provideClusterInfo": true,
    });
    let proxy = start_proxy(cluster.addr);
    // Nothing listens here, so only a proxy can lead from it to the API server.
    let closed = ports::free();
    let behind = |url: String| json!({ "server": format!("https://{closed}"), "proxy-url": url });
    let reader = json!({ "token": READER_TOKEN });

    for (fields, user) in [
        (json!({}), json!({ "tokenFile": "token" })),
        (json!({}), json!({ "token": "stale", "tokenFile": "token" })),
        (json!({}), json!({ "token": "", "username": "", "password": "", "exec": exec })),
        (json!({}), json!({ "token": READER_TOKEN, "client-certificate": "", "as": "" })),
        (json!({ "certificate-authority-data": "", "tls-server-name": "" }), reader.clone()),
        (json!({ "certificate-authority": "", "insecure-skip-tls-verify": true }), reader.clone()),
        (behind(format!("socks5://{proxy}")), reader.clone()),
        (behind(format!("http://{proxy}")), reader.clone()),
    ] {
        println!("{fields} {user}");
        let path = write(&cluster, dir.path(), &fields, &user);
        let variables = [
            ("KUBECONFIG", format!("{0}.absent:{0}", path.display())),
            ("HTTPS_PROXY", format!("http://{closed}")),
            ("NO_PROXY", "example.test,".into()),
        ];
        let end = run(kubectl_get().envs(variables.clone()));
        assert!(end.status.success(), "{end:?}");
        let slicedns = Slicedns::start(serve().envs(variables).arg("--service=kubeconfigs"));
        service.expect(&slicedns, 1);
    }
}

#[test]
#[ignore = "needs kubectl: run scripts/test"]
fn neither_sends_a_credential_to_a_server_without_tls() {
    let dir = TempDir::new().unwrap();
    for user in ["{username: me, password: secret}", "{token: secret}"] {
        for mut program in [kubectl_get(), serve()] {
            let server = TcpListener::bind("127.0.0.1:0").unwrap();
            server.set_nonblocking(true).unwrap();
            let config = format!(
                "current-context: a\ncontexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n\
                 clusters: [{{name: a, cluster: {{server: '{}'}}}}]\n\
                 users: [{{name: a, user: {user}}}]",
                server.local_addr().unwrap()
            );
            program.arg("--kubeconfig").arg(save(dir.path(), "kubeconfig", &config));
            program.env("SLICEDNS_LISTEN", ports::free().to_string());
            program.env("SLICEDNS_ADMIN_LISTEN", ports::free().to_string());
            let process = Process::spawn(&mut program);
            let (client, _) = process.wait_until_ready(|| server.accept());
            client.set_nonblocking(false).unwrap();
            client.set_read_timeout(Some(wait::CHANGE)).unwrap();
            let head = read_head(&client).to_lowercase();
            assert!(head.starts_with("get /") && !head.contains("authorization"), "{head}");
        }
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_refused_certificate_is_named_with_its_reason() {
    let cluster = Cluster::shared();
    let dir = TempDir::new().unwrap();
    let fields = json!({ "tls-server-name": "other.test" });
    let path = write(&cluster, dir.path(), &fields, &json!({ "token": READER_TOKEN }));
    let slicedns = Slicedns::spawn(serve().arg("--kubeconfig").arg(path));
    let reason = "the API server's certificate can't be accepted: it is for another name";
    wait_until_unready_with(&slicedns, reason);
    slicedns.process.wait_for_log(reason);

    save(dir.path(), "bad.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    let key = cluster.kubeconfig().with_file_name("apiserver.key");
    for (fields, user, which) in [
        (json!({ "certificate-authority": "bad.crt" }), json!({}), "the certificate authority"),
        (
            json!({}),
            json!({ "client-certificate": "bad.crt", "client-key": key }),
            "the client cert",
        ),
    ] {
        let path = write(&cluster, dir.path(), &fields, &user);
        let end = Slicedns::spawn(serve().arg("--kubeconfig").arg(path)).process.finish();
        assert!(end.stderr.contains(which), "{end:?}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn behind_a_proxy_the_next_check_finds_a_silent_connection() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "proxied", &[1]);
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let fields = json!({ "proxy-url": format!("http://{}", start_proxy(relay.addr)) });
    let dir = TempDir::new().unwrap();
    let path = write(&cluster, dir.path(), &fields, &json!({ "token": READER_TOKEN }));
    let slicedns = Slicedns::start(&mut service.serve(&path));
    // By now the first check has ended, and may have left a connection for the next.
    wait_for_metric(8.0, || staleness(&slicedns));

    relay.set(Network::Silent);
    relay.set(Network::Up);
    cluster.create(service.slice(2));
    service.wait_for(&slicedns, &[1, 2], NEXT_CHECK);
}
