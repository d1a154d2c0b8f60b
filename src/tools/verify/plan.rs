//! What to ask the cluster's DNS for, worked out from a running server's admin port.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};

use super::probe::{MADE_UP_NAMESPACE, sample};
use crate::dns::client::{QueryType, Question, Reply};
use crate::model::scope::ServicePattern;
use crate::ops::admin::client;
use crate::ops::explain::WatchHealth;
use crate::ops::paths::Path;
use crate::tools::inventory::{Inventory, Place};
use crate::tools::wiring::default_services;

/// The most Services that are checked without having been named, and the most members that are
/// tried in one namespace.
const MAX_FOUND: usize = 16;

pub struct VerifyPlan {
    pub held: Inventory,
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
    pub watches: Vec<WatchHealth>,
}

/// A real member, with slicedns's own answers.
pub struct SampleMember {
    pub question: Question,
    pub address: IpAddr,
    pub addresses: Reply,
    pub pointers: Reply,
}

impl SampleMember {
    pub fn has_pointer(&self) -> bool {
        !self.pointers.records.is_empty()
    }
}

impl VerifyPlan {
    pub async fn make(
        admin: SocketAddr,
        patterns: &[ServicePattern],
        namespaces: &[String],
        requires_reverse: bool,
    ) -> Result<Self> {
        let status = client::status(admin).await?;
        let mut plan = Self {
            held: Inventory::load(admin).await?,
            services: patterns.iter().map(sample).collect(),
            namespaces: namespaces.to_vec(),
            other_namespaces: Vec::new(),
            shards: Vec::new(),
            members: Vec::new(),
            reverse_stand_in: None,
            fallbacks: status.paths.fallback,
            watches: status.watches,
        };
        for (pattern, service) in patterns.iter().zip(&plan.services) {
            ensure!(
                plan.is_served(service).await?,
                "slicedns doesn't serve {pattern}; give a --service that its own --service covers"
            );
        }
        if patterns.is_empty() {
            plan.find_services().await?;
        }

        let all_members = members_in(&plan.held);
        let is_checked = |service: &str| {
            plan.services.iter().any(|it| it == service)
                || patterns.iter().any(|pattern| pattern.matches(service.as_bytes()))
        };
        let members: Vec<_> = all_members.iter().filter(|(at, _)| is_checked(at.service)).collect();
        if namespaces.is_empty() {
            let real = members.first().map(|(at, _)| at.namespace);
            plan.namespaces.push(real.unwrap_or(MADE_UP_NAMESPACE).into());
        }
        let mut others: Vec<_> = members.iter().map(|(at, _)| at.namespace.to_owned()).collect();
        others.dedup();
        others.retain(|namespace| !plan.namespaces.contains(namespace));
        plan.other_namespaces = others;

        for namespace in &plan.namespaces {
            let in_namespace = members.iter().copied().filter(|(at, _)| at.namespace == namespace);
            plan.members
                .extend(first_of(&plan.held, in_namespace.take(MAX_FOUND), |_| true).await?);
        }
        if requires_reverse && !plan.members.iter().any(SampleMember::has_pointer) {
            // Reverse lookups aren't routed by namespace or Service, so any member will do.
            plan.reverse_stand_in =
                first_of(&plan.held, all_members.iter(), SampleMember::has_pointer).await?;
            ensure!(
                plan.reverse_stand_in.is_some(),
                "slicedns holds no member with a PTR, so reverse lookups can't be checked; try again when there is one, or leave out --require-reverse"
            );
        }
        Ok(plan)
    }

    /// Chooses the Services to check when none was named: those of `wiring`'s defaults that
    /// slicedns serves, and then others that it has names for.
    async fn find_services(&mut self) -> Result<()> {
        let usual = default_services(true);
        for pattern in &usual {
            let service = sample(pattern);
            match pattern {
                _ if !self.is_served(&service).await? => {}
                ServicePattern::Exact(_) => self.services.push(service),
                ServicePattern::Prefix(_) => self.shards.push(service),
            }
        }
        // A server of every Service doesn't show which of them are meant to be routed to it.
        let serves_all = self.is_served("any-service-at-all").await?;
        let is_usual =
            |service: &str| usual.iter().any(|pattern| pattern.matches(service.as_bytes()));
        let existing = with_addresses(&self.held).map(|(at, _)| at.service.to_owned());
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

    async fn is_served(&self, service: &str) -> Result<bool> {
        let name = self.held.full_name(service, MADE_UP_NAMESPACE);
        Ok(self.held.explain_if_served(&name).await?.is_some())
    }
}

/// A question for an address, after the place that it sorts by.
type Placed<'a> = (Place<'a>, &'a Question);

fn with_addresses(held: &Inventory) -> impl Iterator<Item = Placed<'_>> {
    let questions =
        held.questions.iter().filter(|it| matches!(it.r#type, QueryType::A | QueryType::Aaaa));
    questions.filter_map(|question| Some((held.place_of(&question.name)?, question)))
}

fn members_in(held: &Inventory) -> BTreeSet<Placed<'_>> {
    with_addresses(held).filter(|(at, _)| at.below.is_some()).collect()
}

/// The first of these members that slicedns gives an address, and that `suits`.
async fn first_of<'a>(
    held: &Inventory,
    members: impl Iterator<Item = &'a Placed<'a>>,
    suits: fn(&SampleMember) -> bool,
) -> Result<Option<SampleMember>> {
    let reply_to = async |question: &Question| {
        let explanation = held.explain(&question.name).await?;
        anyhow::Ok(explanation.reply_to(question.r#type).cloned().unwrap_or_default())
    };
    for &(_, question) in members {
        let addresses = reply_to(question).await?;
        let Some(address) = addresses.records.first().and_then(|it| it.parse().ok()) else {
            continue;
        };
        let pointers = reply_to(&Question::new(address, QueryType::Ptr)).await?;
        let member = SampleMember { question: question.clone(), address, addresses, pointers };
        if suits(&member) {
            return Ok(Some(member));
        }
    }
    Ok(None)
}
