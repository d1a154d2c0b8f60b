//! What a wiring can break, or leaves undone.

use super::{EXAMPLE_NAMESPACE, Form, Platform, Wiring, openshift};
use crate::util::text::joined;

impl Wiring {
    pub fn warnings(&self) -> Vec<String> {
        if self.standby.is_some() {
            return openshift::warnings_with_a_standby(self);
        }
        let mut warnings = Vec::new();
        self.warn_of_unchecked_input(&mut warnings);
        self.warn_of_the_fallback(&mut warnings);
        self.warn_of_the_form(&mut warnings);
        self.warn_of_reverse_lookups(&mut warnings);
        if !self.is_openshift() && self.servers.len() >= 3 {
            warnings.push("If three servers hang at once, CoreDNS runs out of time before the fallback. The first queries then fail, until it has marked them down.".into());
        }
        if let Some(fit) = &self.fit {
            warnings.extend_from_slice(&fit.warnings);
        }
        warnings
    }

    fn warn_of_unchecked_input(&self, warnings: &mut Vec<String>) {
        if !self.is_openshift() && self.fit.is_none() {
            warnings.push("The Corefile wasn't checked. With bind, multisocket, rewrite, autopath, acl or another block for these names in it, this can break cluster DNS or be bypassed. Give it with --corefile.".into());
        }
        if self.form == Form::View && self.version.is_none() {
            warnings.push("CoreDNS's version wasn't checked. Before 1.11.4 this fails to load, and crashes the next Pod that starts. Give it with --coredns-version.".into());
        }
    }

    fn warn_of_the_fallback(&self, warnings: &mut Vec<String>) {
        if self.is_a_view_without_next() {
            warnings.push(format!("Before 1.11.4, CoreDNS falls back when slicedns is down or hung, but not when it answers REFUSED or SERVFAIL. Check that slicedns's --service (chart value services) covers {}.", joined(&self.services)));
            warnings.push("Reverse lookups stay with stock CoreDNS, even with --pod-cidr: before 1.11.4, those that slicedns doesn't know would break. etcd checks its peers by PTR, so a member that only its Pod vouches for can still be rejected.".into());
        }
        if self.is_openshift() {
            warnings.push("The DNS operator routes by suffix only, and has no fallback: a name that slicedns refuses fails, and while every replica is down so does every name below these zones. Never add the cluster's own DNS as an upstream, which would loop. The form with --standby fails open.".into());
            warnings.push("The operator's cache can't be turned off. An old address can be served for 5 s or more, a denial for up to 30 s, and SERVFAIL for 5 s.".into());
        }
        if self.is_openshift() && self.operator.is_none() {
            warnings.push(openshift::REPLACES_SERVERS.into());
        }
        if !self.is_openshift() && self.form != Form::View {
            warnings.push(format!("This form falls back when slicedns is down or hung, but not when it answers REFUSED or SERVFAIL, so slicedns must serve these Services. The fallback on port {} is a second kubernetes plugin, which doubles CoreDNS's watches and memory.", self.fallback_port));
        }
    }

    fn warn_of_the_form(&self, warnings: &mut Vec<String>) {
        let zone = &self.zone;
        if self.form == Form::Suffixes && self.namespaces.is_empty() {
            warnings.push(format!("A suffix names one namespace, and {EXAMPLE_NAMESPACE} is only an example. Give yours with --namespace, or hand over every Service with --all-services."));
        }
        if self.form == Form::Suffixes {
            warnings.push(format!("Check that slicedns's --service (chart value services) covers {}. A suffix can't match shards: name each with --service.", joined(&self.services)));
        }
        if self.form == Form::AllServices {
            warnings.push(format!("Every name under svc.{zone} goes to slicedns, so it must run without --service (chart value services: []), or nearly all cluster DNS breaks. Even then these break: ExternalName Services with an outside target, the endpoint names of Services with a cluster IP, and FQDN slices."));
        }
    }

    fn warn_of_reverse_lookups(&self, warnings: &mut Vec<String>) {
        if self.is_a_view_without_next() {
            // It hands over no reverse lookups, and `warn_of_the_fallback` has said so.
            return;
        }
        if self.pod_cidrs.is_empty() {
            warnings.push("Without --pod-cidr, reverse lookups stay with stock CoreDNS. etcd checks its peers by PTR, so a member that only its Pod vouches for, or whose address a stale slice claims, can still be rejected.".into());
            return;
        }
        if self.form == Form::View {
            warnings.push("An address that slicedns knows gets only slicedns's PTR. Stock CoreDNS's other names for it, such as one under etcd-client, are no longer given.".into());
        } else {
            warnings.push(format!("Reverse lookups in {} break for every address that slicedns doesn't know, which is most Pods, and the others get only slicedns's PTR. Run slicedns with --reverse-cidr for these ranges, so that they get NXDOMAIN and not REFUSED.", joined(&self.pod_cidrs)));
        }
        if !self.namespaces.is_empty() {
            warnings.push("Reverse lookups can't be routed by namespace: slicedns gets those of every control plane.".into());
        }
    }

    fn is_openshift(&self) -> bool {
        self.platform == Platform::Openshift
    }
}
