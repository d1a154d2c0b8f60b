//! The commands of docs/install.md, taken from the page and given the node's addresses and image.

use std::fs;
use std::os::unix::fs::symlink;

use super::cluster_dns;
use super::plane::NAMESPACE;
use super::shell::{node_dir, sh, try_sh};
use crate::support::coredns::CoreDns;
use crate::support::shipped;

/// The cluster IP of slicedns's Service.
pub const ADDRESS: &str = "10.96.0.53";
const POD_NETWORK: &str = "10.244.0.0/24";

/// Installs the chart and wires CoreDNS, where an earlier test has not.
pub fn deploy() {
    if !is_installed() {
        install();
    }
    wire();
}

pub fn is_installed() -> bool {
    try_sh("helm status slicedns --namespace slicedns").status.success()
}

pub fn install() {
    sh(&install_command());
}

/// With backfill off, since it would write the slices that most tests must do without.
pub fn install_command() -> String {
    command("CoreDNS", "helm install") + " --set image.tag=test --set backfill.enabled=false"
}

/// Returns once CoreDNS has reloaded.
pub fn wire() {
    let print = command("CoreDNS", "slicedns wiring");
    cluster_dns::reloading(|| {
        sh(&print.replace(" > ", &format!(" {} > ", flags_that_wiring_asks_for())));
        sh(&command("CoreDNS", "kubectl replace"));
    });
}

/// The node's image has no version in its tag, and nothing on the node states its Pod range. An old
/// CoreDNS can take only named planes.
pub fn flags_that_wiring_asks_for() -> String {
    format!("--coredns-version {} --pod-cidr {POD_NETWORK} {}", CoreDns::version(), scope())
}

fn scope() -> String {
    if has_the_view_form() { String::new() } else { format!("--namespace {NAMESPACE}") }
}

/// It needs a plane, whose names it asks for.
pub fn verify() {
    sh(&format!("{} --require-reverse {}", command("Check", "slicedns verify"), scope()));
}

pub fn unwire() {
    cluster_dns::reloading(|| drop(sh(&command("Remove", "--remove"))));
}

/// Upgrades to this repository's chart, with more flags for helm, such as `--set replicas=2`.
pub fn upgrade(flags: &str) {
    sh(&format!("{} {flags}", command("Upgrade", "helm upgrade")));
}

pub fn uninstall() {
    sh(&command("Remove", "helm uninstall"));
}

/// Whether CoreDNS is new enough for the default wiring.
fn has_the_view_form() -> bool {
    let version: Vec<u32> = CoreDns::version().split('.').map(|it| it.parse().unwrap()).collect();
    version >= vec![1, 11, 4]
}

/// The first shell block under a heading that contains `text`, as a script for [`sh`].
#[track_caller]
pub fn command(heading: &str, text: &str) -> String {
    // The page's commands run at the repository's root, but write files where they run.
    let deploy = node_dir().join("deploy");
    if !deploy.exists() {
        symlink(shipped("deploy"), deploy).unwrap();
    }
    let script = format!("IMAGE=example.invalid/slicedns\n{}", block(heading, text))
        .replace(concat!("image.tag=", env!("CARGO_PKG_VERSION")), "image.tag=test")
        .replace("172.30.0.53", ADDRESS)
        .replace("172.30.0.10", &cluster_dns::ADDRESS.to_string());
    assert!(!script.contains("172.30."), "an address is not the node's: {script}");
    script
}

#[track_caller]
fn block(heading: &str, text: &str) -> String {
    let page = fs::read_to_string(shipped("docs/install.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.lines().next() == Some(heading));
    let starts = section.expect(heading).split("```sh\n").skip(1);
    let found = starts.filter_map(|rest| rest.split("```").next()).find(|it| it.contains(text));
    found.unwrap_or_else(|| panic!("no command under {heading} has {text:?}")).trim_end().into()
}

/// Turned off on drop, since it would write the slices that other tests must do without.
pub struct Backfill;

impl Backfill {
    pub fn enable() -> Self {
        upgrade("--set backfill.enabled=true");
        Self
    }
}

impl Drop for Backfill {
    fn drop(&mut self) {
        upgrade("--set backfill.enabled=false");
    }
}
