//! What to give the cluster's DNS so that it hands etcd's names to slicedns.

mod corefile;
pub mod existing;
pub mod openshift;
mod reverse_zones;
mod version;

use std::net::SocketAddr;

use ipnet::IpNet;

use crate::model::name::DomainName;
use crate::model::scope::ServicePattern;
use crate::util::text::joined;
use existing::Fit;
use reverse_zones::reverse_zones;
pub use version::Version;

const EXAMPLE_NAMESPACE: &str = "clusters-example";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Platform {
    Coredns,
    Aks,
    Openshift,
}

pub struct Wiring {
    pub platform: Platform,
    pub servers: Vec<SocketAddr>,
    pub zone: DomainName,
    pub services: Vec<ServicePattern>,
    /// Empty is every namespace, where the form can say so.
    pub namespaces: Vec<String>,
    pub pod_cidrs: Vec<IpNet>,
    pub form: Form,
    /// CoreDNS's own port, and the one for the suffix form's fallback.
    pub port: u16,
    pub fallback_port: u16,
    /// On OpenShift: a stock CoreDNS that answers when slicedns can't.
    pub standby: Option<SocketAddr>,
    /// On OpenShift: the owner's entries of `spec.servers`, if we were shown them.
    pub other_servers: Option<Vec<serde_json::Value>>,
    /// CoreDNS's version, if we were told it.
    pub version: Option<Version>,
    /// How the blocks join the cluster's Corefile, if we were shown it.
    pub fit: Option<Fit>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Routes by pattern, and falls back on REFUSED where CoreDNS can.
    View,
    /// Each Service's own suffix, in the namespaces named.
    Suffixes,
    /// The suffix of every Service.
    AllServices,
}

/// etcd's two Services. A shard has both too, with a dash and its own name after them, which
/// only a view can match.
pub fn default_services(is_a_view: bool) -> Vec<ServicePattern> {
    let mut services = Vec::new();
    for name in ["etcd-discovery", "etcd-client"] {
        services.push(ServicePattern::Exact(name.into()));
        if is_a_view {
            services.push(ServicePattern::Prefix(format!("{name}-")));
        }
    }
    services
}

impl Wiring {
    pub fn render(&self) -> String {
        if let Some(fit) = self.fit.as_ref().filter(|_| self.platform == Platform::Coredns) {
            let blocks = self.warning_comments() + &corefile::blocks(self);
            return fit.input.wired(&blocks, fit.add_loopback_at);
        }
        let (steps, body) = match self.platform {
            Platform::Coredns => (
                "Add this at the top of the Corefile. To roll back, remove it.",
                corefile::blocks(self),
            ),
            Platform::Aks => (
                "Apply with: kubectl -n kube-system patch configmap coredns-custom --type merge --patch-file FILE",
                aks_config_map(&corefile::blocks(self)),
            ),
            Platform::Openshift => (
                "Apply with: oc patch dns.operator/default --type merge --patch-file FILE",
                openshift::patch(self),
            ),
        };
        format!("# {steps}\n{}{body}", self.warning_comments())
    }

    fn warning_comments(&self) -> String {
        self.warnings().iter().map(|text| comment(&format!("WARNING: {text}"))).collect()
    }

    fn has_next(&self) -> bool {
        self.version.is_none_or(Version::has_next)
    }

    /// A view without `next` takes none: the addresses that slicedns doesn't know would break.
    fn reverse_zones(&self) -> Vec<String> {
        if self.form == Form::View && !self.has_next() {
            return Vec::new();
        }
        reverse_zones(&self.pod_cidrs)
    }

    /// The zones of our server blocks.
    fn zones(&self) -> Vec<String> {
        match self.form {
            Form::View => [vec![self.zone.to_string()], self.reverse_zones()].concat(),
            Form::Suffixes | Form::AllServices => self.suffixes(),
        }
    }

    /// What this wiring can break, or leaves undone.
    pub fn warnings(&self) -> Vec<String> {
        if self.standby.is_some() {
            return openshift::warnings_with_a_standby(self);
        }
        let is_openshift = self.platform == Platform::Openshift;
        let has_fallback = self.form == Form::View;
        let zone = &self.zone;
        let lacks_next = has_fallback && !self.has_next();
        let warnings = [
            (!is_openshift && self.fit.is_none(), "The Corefile wasn't checked. With bind, multisocket, rewrite, autopath, acl or another block for these names in it, this can break cluster DNS or be bypassed. Give it with --corefile.".to_owned()),
            (has_fallback && self.version.is_none(), "CoreDNS's version wasn't checked. Before 1.11.4 this fails to load, and crashes the next Pod that starts. Give it with --coredns-version.".into()),
            (lacks_next, format!("Before 1.11.4, CoreDNS falls back when slicedns is down or hung, but not when it answers REFUSED or SERVFAIL. Check that slicedns's --service (chart value services) covers {}.", joined(&self.services))),
            (lacks_next, "Reverse lookups stay with stock CoreDNS, even with --pod-cidr: before 1.11.4, those that slicedns doesn't know would break. etcd checks its peers by PTR, so a member that only its Pod vouches for can still be rejected.".into()),
            (is_openshift, "The DNS operator routes by suffix only, and has no fallback: a name that slicedns refuses fails, and while every replica is down so does every name below these zones. Never add the cluster's own DNS as an upstream, which would loop. The form with --standby fails open.".to_owned()),
            (is_openshift, "The operator's cache can't be turned off. An old address can be served for 5 s or more, a denial for up to 30 s, and SERVFAIL for 5 s.".into()),
            (is_openshift && self.other_servers.is_none(), openshift::REPLACES_SERVERS.into()),
            (!is_openshift && !has_fallback, format!("This form falls back when slicedns is down or hung, but not when it answers REFUSED or SERVFAIL, so slicedns must serve these Services. The fallback on port {} is a second kubernetes plugin, which doubles CoreDNS's watches and memory.", self.fallback_port)),
            (self.form == Form::Suffixes && self.namespaces.is_empty(), format!("A suffix names one namespace, and {EXAMPLE_NAMESPACE} is only an example. Give yours with --namespace, or hand over every Service with --all-services.")),
            (self.form == Form::Suffixes, format!("Check that slicedns's --service (chart value services) covers {}. An upgrade that reuses older values serves etcd-discovery alone. A suffix can't match shards: name each with --service.", joined(&self.services))),
            (self.form == Form::AllServices, format!("Every name under svc.{zone} goes to slicedns, so it must run without --service (chart value services: []), or nearly all cluster DNS breaks. Even then these break: ExternalName Services with an outside target, the endpoint names of Services with a cluster IP, and FQDN slices.")),
            (self.pod_cidrs.is_empty() && !lacks_next, "Without --pod-cidr, reverse lookups stay with stock CoreDNS. etcd checks its peers by PTR, so a member that only its Pod vouches for, or whose address a stale slice claims, can still be rejected.".into()),
            (!self.pod_cidrs.is_empty() && has_fallback && !lacks_next, "An address that slicedns knows gets only slicedns's PTR. Stock CoreDNS's other names for it, such as one under etcd-client, are no longer given.".into()),
            (!self.pod_cidrs.is_empty() && !has_fallback, format!("Reverse lookups in {} break for every address that slicedns doesn't know, which is most Pods, and the others get only slicedns's PTR. Run slicedns with --reverse-cidr for these ranges, so that they get NXDOMAIN and not REFUSED.", joined(&self.pod_cidrs))),
            (!self.pod_cidrs.is_empty() && !self.namespaces.is_empty() && !lacks_next, "Reverse lookups can't be routed by namespace: slicedns gets those of every control plane.".into()),
            (!is_openshift && self.servers.len() >= 3, "If three servers hang at once, CoreDNS runs out of time before the fallback. The first queries then fail, until it has marked them down.".into()),
        ];
        let of_the_form =
            warnings.into_iter().filter_map(|(applies, text)| applies.then_some(text));
        of_the_form.chain(self.fit.iter().flat_map(|fit| fit.warnings.clone())).collect()
    }

    /// The zones of a form that routes by suffix, reverse ones included.
    fn suffixes(&self) -> Vec<String> {
        let zone = &self.zone;
        let example = [EXAMPLE_NAMESPACE.to_owned()];
        let namespaces = if self.namespaces.is_empty() { &example[..] } else { &self.namespaces };
        let own = namespaces.iter().flat_map(|namespace| {
            self.services.iter().map(move |service| format!("{service}.{namespace}.svc.{zone}"))
        });
        let forward = if self.form == Form::AllServices {
            vec![format!("svc.{zone}")]
        } else {
            own.collect()
        };
        [forward, reverse_zones(&self.pod_cidrs)].concat()
    }
}

/// The patch that deletes our key from AKS's `coredns-custom`.
pub const AKS_REMOVAL: &str = "\
# Apply with: kubectl -n kube-system patch configmap coredns-custom --type merge --patch-file FILE
data:
  slicedns.server: null
";

fn aks_config_map(blocks: &str) -> String {
    let indented: String = blocks.lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: coredns-custom\n  \
         namespace: kube-system\ndata:\n  slicedns.server: |\n{indented}"
    )
}

/// Wrapped `#` lines, which both a Corefile and YAML skip.
fn comment(text: &str) -> String {
    let mut lines = vec![String::from("#")];
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < 100) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("#   {word}")),
        }
    }
    lines.join("\n") + "\n"
}
