//! What to ask the cluster's DNS for, worked out from a running server's admin port.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};

use super::probe::{MADE_UP_NAMESPACE, sample};
use crate::dns::client::Reply;
use crate::model::scope::ServicePattern;
use crate::ops::admin::client;
use crate::ops::paths::Path;
use crate::tools::wiring::default_services;

const MAX_PAGES: usize = 1000;
/// The most Services that are checked without having been named, and the most members that are
/// tried in one namespace.
const MAX_FOUND: usize = 16;

pub struct VerifyPlan {
    pub zone: String,
    /// These must be routed, in each of `namespaces`. Neither list is empty.
    pub services: Vec<String>,
    pub namespaces: Vec<String>,
    /// The other namespaces that have a member.
    pub other_namespaces: Vec<String>,
    /// Made-up shards, which are served but which a wiring by suffix can't route.
    pub shards: Vec<String>,
    pub members: Vec<SampleMember>,
    /// Stands in for the reverse lookup, when that is required and none of `members` has a PTR.
    pub reverse_stand_in: Option<SampleMember>,
    /// The servers of `--fallback`, as the replica's own queries last found them.
    pub fallbacks: Vec<Path>,
}

/// A real member, with slicedns's own answers.
pub struct SampleMember {
    pub name: String,
    pub address: IpAddr,
    pub addresses: Reply,
    pub pointers: Reply,
}

impl SampleMember {
    pub fn has_pointer(&self) -> bool {
        !self.pointers.records.is_empty()
    }
}

/// A name in the zone that has an address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ServedName {
    namespace: String,
    service: String,
    host: Option<String>,
}

impl VerifyPlan {
    pub async fn make(
        admin: SocketAddr,
        patterns: &[ServicePattern],
        namespaces: &[String],
        requires_reverse: bool,
    ) -> Result<Self> {
        let (zone, served) = served_names(admin).await?;
        let mut plan = Self {
            zone,
            services: patterns.iter().map(sample).collect(),
            namespaces: namespaces.to_vec(),
            other_namespaces: Vec::new(),
            shards: Vec::new(),
            members: Vec::new(),
            reverse_stand_in: None,
            fallbacks: client::status(admin).await?.paths.fallback,
        };
        for (pattern, service) in patterns.iter().zip(&plan.services) {
            ensure!(
                plan.is_served(admin, service).await?,
                "slicedns doesn't serve {pattern}; give a --service that its own --service covers"
            );
        }
        if patterns.is_empty() {
            plan.find_services(admin, &served).await?;
        }

        let is_checked = |name: &&ServedName| {
            plan.services.contains(&name.service)
                || patterns.iter().any(|pattern| pattern.matches(name.service.as_bytes()))
        };
        let members: Vec<_> =
            served.iter().filter(is_checked).filter(|name| name.host.is_some()).collect();
        if namespaces.is_empty() {
            let real = members.first().map(|member| member.namespace.as_str());
            plan.namespaces.push(real.unwrap_or(MADE_UP_NAMESPACE).into());
        }
        let mut others: Vec<_> = members.iter().map(|member| member.namespace.clone()).collect();
        others.dedup();
        others.retain(|namespace| !plan.namespaces.contains(namespace));
        plan.other_namespaces = others;

        for namespace in &plan.namespaces {
            let in_namespace = members.iter().copied().filter(|name| name.namespace == *namespace);
            plan.members.extend(first_with_address(admin, in_namespace, &plan.zone).await?);
        }
        if requires_reverse && !plan.members.iter().any(SampleMember::has_pointer) {
            plan.reverse_stand_in = Some(any_with_pointer(admin, &served, &plan.zone).await?);
        }
        Ok(plan)
    }

    /// Chooses the Services to check when none was named: those of `wiring`'s defaults that
    /// slicedns serves, and then others that it has names for.
    async fn find_services(
        &mut self,
        admin: SocketAddr,
        served: &BTreeSet<ServedName>,
    ) -> Result<()> {
        let usual = default_services(true);
        for pattern in &usual {
            let service = sample(pattern);
            match pattern {
                _ if !self.is_served(admin, &service).await? => {}
                ServicePattern::Exact(_) => self.services.push(service),
                ServicePattern::Prefix(_) => self.shards.push(service),
            }
        }
        // A server of every Service doesn't show which of them are meant to be routed to it.
        let serves_all = self.is_served(admin, "any-service-at-all").await?;
        let is_usual =
            |service: &str| usual.iter().any(|pattern| pattern.matches(service.as_bytes()));
        let existing = served.iter().map(|name| name.service.clone());
        let others: BTreeSet<_> = existing
            .filter(|service| !self.services.contains(service))
            .filter(|service| !serves_all || is_usual(service))
            .collect();
        self.services.extend(others.into_iter().take(MAX_FOUND));
        ensure!(
            !self.services.is_empty(),
            "slicedns holds no Service yet; name one with --service"
        );
        Ok(())
    }

    async fn is_served(&self, admin: SocketAddr, service: &str) -> Result<bool> {
        let explanation =
            client::explain(admin, &self.full_name(service, MADE_UP_NAMESPACE)).await?;
        Ok(explanation.answers.iter().any(|answer| answer.reply.status != "REFUSED"))
    }

    pub fn full_name(&self, service: &str, namespace: &str) -> String {
        format!("{service}.{namespace}.svc.{}", self.zone)
    }
}

/// The server's zone, and every name in it that has an address.
async fn served_names(admin: SocketAddr) -> Result<(String, BTreeSet<ServedName>)> {
    let mut page = client::names(admin, None).await?;
    let zone =
        page.zone.take().context("this slicedns is too old to have the marker; upgrade it")?;
    let suffix = format!(".svc.{zone}");
    let mut served = BTreeSet::new();
    for _ in 0..MAX_PAGES {
        let with_addresses =
            page.questions.iter().filter(|question| matches!(&*question.r#type, "A" | "AAAA"));
        served.extend(with_addresses.filter_map(|question| {
            let name = question.name.trim_end_matches('.').strip_suffix(&suffix)?;
            let mut labels = name.rsplit('.').map(String::from);
            Some(ServedName {
                namespace: labels.next()?,
                service: labels.next()?,
                host: labels.next(),
            })
        }));
        let Some(after) = &page.next else { break };
        page = client::names(admin, Some(after)).await?;
    }
    Ok((zone, served))
}

async fn first_with_address(
    admin: SocketAddr,
    names: impl Iterator<Item = &ServedName>,
    zone: &str,
) -> Result<Option<SampleMember>> {
    for name in names.take(MAX_FOUND) {
        if let Some(member) = sample_member(admin, name, zone).await? {
            return Ok(Some(member));
        }
    }
    Ok(None)
}

/// Reverse lookups aren't routed by namespace or Service, so any member will do.
async fn any_with_pointer(
    admin: SocketAddr,
    served: &BTreeSet<ServedName>,
    zone: &str,
) -> Result<SampleMember> {
    for name in served {
        if let Some(member) =
            sample_member(admin, name, zone).await?.filter(SampleMember::has_pointer)
        {
            return Ok(member);
        }
    }
    bail!(
        "slicedns holds no member with a PTR, so reverse lookups can't be checked; try again when there is one, or leave out --require-reverse"
    )
}

/// `None` if slicedns gives this member no address.
async fn sample_member(
    admin: SocketAddr,
    served: &ServedName,
    zone: &str,
) -> Result<Option<SampleMember>> {
    let ServedName { namespace, service, host: Some(host) } = served else { return Ok(None) };
    let name = format!("{host}.{service}.{namespace}.svc.{zone}");
    let answers = client::explain(admin, &name).await?.answers;
    let found = answers.into_iter().find_map(|answer| {
        let address: IpAddr = answer.reply.records.first()?.parse().ok()?;
        Some((address, answer.reply))
    });
    let Some((address, addresses)) = found else { return Ok(None) };
    let answers = client::explain(admin, &address.to_string()).await?.answers;
    let pointers = answers.into_iter().find(|answer| answer.r#type == "PTR");
    let pointers = pointers.map(|answer| answer.reply).unwrap_or_default();
    Ok(Some(SampleMember { name, address, addresses, pointers }))
}
