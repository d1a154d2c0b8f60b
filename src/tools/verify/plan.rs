//! What to ask the cluster's DNS for, worked out from a running server's admin port.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, bail, ensure};

use super::probe::{MADE_UP_NAMESPACE, sample};
use crate::dns::client::Reply;
use crate::model::scope::ServicePattern;
use crate::ops::admin::client;
use crate::tools::wiring::default_services;

const MAX_PAGES: usize = 1000;
/// Of the Service names that weren't given, and of the members tried in a namespace.
const MAX_FOUND: usize = 16;

pub struct Plan {
    pub zone: String,
    /// These must be routed, in each of `namespaces`. Neither list is empty.
    pub services: Vec<String>,
    pub namespaces: Vec<String>,
    /// The other namespaces that have a member.
    pub other_namespaces: Vec<String>,
    /// Made-up shards, which are served but which a wiring by suffix can't route.
    pub shards: Vec<String>,
    pub members: Vec<Member>,
    /// Stands in for the reverse lookup, when that is required and none of `members` has a PTR.
    pub reverse_stand_in: Option<Member>,
}

/// A real member, with slicedns's own answers.
pub struct Member {
    pub name: String,
    pub address: IpAddr,
    pub addresses: Reply,
    pub pointers: Reply,
}

impl Member {
    pub fn has_pointer(&self) -> bool {
        !self.pointers.records.is_empty()
    }
}

/// A name in the zone that has an address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Held {
    namespace: String,
    service: String,
    host: Option<String>,
}

impl Plan {
    pub async fn make(
        admin: SocketAddr,
        patterns: &[ServicePattern],
        namespaces: &[String],
        requires_reverse: bool,
    ) -> Result<Self> {
        let (zone, held) = held_names(admin).await?;
        let mut plan = Self {
            zone,
            services: patterns.iter().map(sample).collect(),
            namespaces: namespaces.to_vec(),
            other_namespaces: Vec::new(),
            shards: Vec::new(),
            members: Vec::new(),
            reverse_stand_in: None,
        };
        for (pattern, service) in patterns.iter().zip(&plan.services) {
            ensure!(
                plan.is_served(admin, service).await?,
                "slicedns doesn't serve {pattern}; give a --service that its own --service covers"
            );
        }
        if patterns.is_empty() {
            plan.find_services(admin, &held).await?;
        }

        let is_checked = |name: &&Held| {
            plan.services.contains(&name.service)
                || patterns.iter().any(|pattern| pattern.matches(name.service.as_bytes()))
        };
        let members: Vec<_> =
            held.iter().filter(is_checked).filter(|name| name.host.is_some()).collect();
        if namespaces.is_empty() {
            let real = members.first().map(|member| member.namespace.as_str());
            plan.namespaces.push(real.unwrap_or(MADE_UP_NAMESPACE).into());
        }
        let mut others: Vec<_> = members.iter().map(|member| member.namespace.clone()).collect();
        others.dedup();
        others.retain(|namespace| !plan.namespaces.contains(namespace));
        plan.other_namespaces = others;

        for namespace in &plan.namespaces {
            for name in members.iter().filter(|name| name.namespace == *namespace).take(MAX_FOUND) {
                if let Some(member) = answered(admin, name, &plan.zone).await? {
                    plan.members.push(member);
                    break;
                }
            }
        }
        if requires_reverse && !plan.members.iter().any(Member::has_pointer) {
            plan.reverse_stand_in = Some(any_with_pointer(admin, &held, &plan.zone).await?);
        }
        Ok(plan)
    }

    /// Those of the printed wiring's defaults that are served, and the served ones that exist.
    async fn find_services(&mut self, admin: SocketAddr, held: &BTreeSet<Held>) -> Result<()> {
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
        let others: BTreeSet<_> = (held.iter().map(|name| name.service.clone()))
            .filter(|service| !self.services.contains(service))
            .filter(|service| !serves_all || usual.iter().any(|p| p.matches(service.as_bytes())))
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

async fn held_names(admin: SocketAddr) -> Result<(String, BTreeSet<Held>)> {
    let mut page = client::names(admin, None).await?;
    let zone =
        page.zone.take().context("this slicedns is too old to have the marker; upgrade it")?;
    let suffix = format!(".svc.{zone}");
    let mut held = BTreeSet::new();
    for _ in 0..MAX_PAGES {
        let with_addresses = page.questions.iter().filter(|q| matches!(&*q.r#type, "A" | "AAAA"));
        held.extend(with_addresses.filter_map(|question| {
            let name = question.name.trim_end_matches('.').strip_suffix(&suffix)?;
            let mut labels = name.rsplit('.').map(String::from);
            Some(Held { namespace: labels.next()?, service: labels.next()?, host: labels.next() })
        }));
        let Some(after) = &page.next else { break };
        page = client::names(admin, Some(after)).await?;
    }
    Ok((zone, held))
}

/// Reverse lookups aren't routed by namespace or Service, so any member will do.
async fn any_with_pointer(admin: SocketAddr, held: &BTreeSet<Held>, zone: &str) -> Result<Member> {
    for name in held {
        if let Some(member) = answered(admin, name, zone).await?.filter(Member::has_pointer) {
            return Ok(member);
        }
    }
    bail!(
        "slicedns holds no member with a PTR, so reverse lookups can't be checked; try again when there is one, or leave out --require-reverse"
    )
}

/// `None` if slicedns gives this member no address.
async fn answered(admin: SocketAddr, held: &Held, zone: &str) -> Result<Option<Member>> {
    let Held { namespace, service, host: Some(host) } = held else { return Ok(None) };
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
    Ok(Some(Member { name, address, addresses, pointers }))
}
