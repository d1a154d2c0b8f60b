//! The cluster's CoreDNS: asking it, and changing its Corefile.

use std::fs;
use std::net::Ipv4Addr;

use serde_json::json;

use super::shell::{node_dir, sh, sh_until, until};
use crate::support::dns::Dns;

pub const NODE: Ipv4Addr = Ipv4Addr::new(10, 99, 0, 1);
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);

const POD: &str = "-n kube-system pods -l k8s-app=kube-dns";
const EXEC: &str = "kubectl -n kube-system exec deploy/coredns --";

/// Asks through the Service, as a Pod does.
pub fn client() -> Dns {
    Dns::udp((ADDRESS, 53).into()).sending_from(NODE)
}

/// Waits until a name has these addresses and no other.
#[track_caller]
pub fn await_addresses(name: &str, expected: &[String]) {
    let mut expected = expected.to_vec();
    expected.sort();
    until(&format!("{name} to be {expected:?}"), || {
        let reply = client().try_ask(&format!("{name} A")).map_err(|error| error.to_string())?;
        let mut found: Vec<_> =
            reply.message.answers.iter().map(|record| record.data.to_string()).collect();
        found.sort();
        if found == expected { Ok(()) } else { Err(reply.to_string()) }
    });
}

pub fn corefile() -> String {
    sh("kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile}")
}

/// Replaces a text in the Corefile, and waits until CoreDNS has reloaded.
#[track_caller]
pub fn replace(from: &str, to: &str) {
    assert!(corefile().contains(from), "the Corefile has no {from:?}");
    reloading(|| store(&corefile().replace(from, to)));
}

/// Runs `edit` on the ConfigMap. If that changes it, waits until CoreDNS has reloaded.
#[track_caller]
pub fn reloading(edit: impl FnOnce()) {
    let log = || sh("kubectl -n kube-system logs deploy/coredns");
    let reloads = |log: &str| log.matches("Reloading complete").count();
    let (before, reloads_before) = (corefile(), reloads(&log()));
    edit();
    if corefile() != before {
        deliver();
        until("CoreDNS to reload", || {
            let log = log();
            if reloads(&log) > reloads_before { Ok(()) } else { Err(log) }
        });
    }
}

fn store(corefile: &str) {
    let patch = json!({ "data": { "Corefile": corefile } });
    fs::write(node_dir().join("corefile.json"), patch.to_string()).unwrap();
    sh("kubectl -n kube-system patch configmap coredns --type merge --patch-file corefile.json");
}

/// The kubelet refreshes a Pod's volumes once a minute, and whenever the Pod changes.
fn deliver() {
    sh_until(&format!(
        r#"kubectl annotate {POD} --overwrite refresh=$RANDOM
           wanted=$(kubectl -n kube-system get configmap coredns -o jsonpath={{.data.Corefile}})
           test "$({EXEC} cat /etc/coredns/Corefile)" = "$wanted""#
    ));
}
