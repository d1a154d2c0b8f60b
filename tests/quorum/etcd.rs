//! An etcd member on a test host, with peer TLS as HyperShift sets it up.

use std::env;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::host::{Connected, Host};
use crate::support::process::Process;
use crate::support::programs;

pub const MEMBERS: usize = 3;
const PATIENCE: Duration = Duration::from_millis(100);

pub fn member_name(member: usize) -> String {
    format!("etcd-{member}.etcd-discovery.hcp.svc")
}

/// `ETCD` names another build for the members.
pub fn program() -> Command {
    env::var_os("ETCD").map_or_else(|| programs::command("etcd"), programs::isolated)
}

pub struct Member {
    // Dropped in this order, so that its connections close before its address goes, as a Pod's do.
    pub process: Process,
    host: Connected,
}

impl Member {
    /// `dir` has the certificates, and keeps the member's data as its volume would.
    pub fn start(member: usize, host: Host, dir: &Path) -> Self {
        let url = |member| format!("https://{}:2380", member_name(member));
        let peers: Vec<_> = (0..MEMBERS).map(|m| format!("etcd-{m}={}", url(m))).collect();
        let address = host.address();
        let connected = host.connect();
        let process = Process::spawn(
            host.command(program().get_program())
                .current_dir(dir)
                // A build with cgo then sees only one PTR, as HyperShift's does.
                .env("GODEBUG", "netdns=cgo")
                .arg(format!("--name=etcd-{member}"))
                .arg(format!("--initial-cluster={}", peers.join(",")))
                .arg(format!("--initial-advertise-peer-urls={}", url(member)))
                .arg(format!("--listen-peer-urls=https://{address}:2380"))
                .arg(format!("--listen-client-urls=http://{address}:2379"))
                .arg(format!("--advertise-client-urls=http://{address}:2379"))
                .args(["--peer-cert-file=peer.crt", "--peer-key-file=peer.key"])
                .args(["--peer-trusted-ca-file=ca.crt", "--peer-client-cert-auth"])
                .args(["--logger=zap", "--unsafe-no-fsync"]),
        );
        Self { process, host: connected }
    }

    /// Whether it is healthy and has committed a write.
    pub fn commits(&self) -> bool {
        let says = |request, body, text| self.http(request, body).is_ok_and(|r| r.contains(text));
        says("GET /health", "", r#""health":"true""#)
            && says("POST /v3/kv/put", r#"{"key":"aw==","value":"dg=="}"#, r#""revision""#)
    }

    fn http(&self, request: &str, body: &str) -> io::Result<String> {
        let mut stream =
            TcpStream::connect_timeout(&(self.host.0.address(), 2379).into(), PATIENCE)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let length = body.len();
        let request = format!(
            "{request} HTTP/1.1\r\nHost: etcd\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes())?;
        let mut response = String::new();
        stream.read_to_string(&mut response).map(|_| response)
    }
}
