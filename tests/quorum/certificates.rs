//! A plane's certificate authority, and what it signs.

use std::path::Path;

use crate::host::{Host, succeed};
use crate::support::programs;

/// Writes a `.crt` and a `.key` for each of `ca`, `peer` and `apiserver`.
pub fn write(dir: &Path) {
    create(dir, "ca", "");
    let peers = "DNS:*.etcd-discovery.hcp.svc,DNS:*.etcd-discovery.hcp.svc.cluster.local";
    let apiserver = format!("IP:{}", Host::API_SERVER.address());
    for (name, subjects) in [("peer", peers), ("apiserver", &apiserver)] {
        let signed = format!(
            "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
             -addext extendedKeyUsage=serverAuth,clientAuth -addext subjectAltName={subjects}"
        );
        create(dir, name, &signed);
    }
}

fn create(dir: &Path, name: &str, flags: &str) {
    let words = format!(
        "req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 \
         -subj /CN={name} -keyout {name}.key -out {name}.crt {flags}"
    );
    succeed(programs::command("openssl").current_dir(dir).args(words.split_whitespace()));
}
