//! What a running server holds, as its admin port tells. `diff` and `verify` plan from it.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::dns::client::Question;
use crate::ops::admin::client;
use crate::ops::explain::{Explanation, name_or_address};

pub struct Inventory {
    admin: SocketAddr,
    pub zone: String,
    pub reverse_cidrs: Vec<String>,
    pub questions: BTreeSet<Question>,
}

/// Where a name lies in the zone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place<'a> {
    pub namespace: &'a str,
    pub service: &'a str,
    /// The labels left of the Service's name.
    pub below: Option<&'a str>,
}

impl Inventory {
    pub async fn load(admin: SocketAddr) -> Result<Self> {
        let mut questions = BTreeSet::new();
        let mut after = None;
        loop {
            let page = client::names(admin, after.as_deref()).await?;
            questions.extend(page.questions);
            if page.next.is_none() {
                return Ok(Self {
                    admin,
                    zone: page.zone,
                    reverse_cidrs: page.reverse_cidrs,
                    questions,
                });
            }
            ensure!(page.next != after, "the admin port repeats a page");
            after = page.next;
        }
    }

    pub fn place_of<'a>(&self, name: &'a str) -> Option<Place<'a>> {
        let mut labels = name.strip_suffix(&self.zone)?.strip_suffix(".svc.")?.rsplitn(3, '.');
        Some(Place { namespace: labels.next()?, service: labels.next()?, below: labels.next() })
    }

    pub fn full_name(&self, service: &str, namespace: &str) -> String {
        format!("{service}.{namespace}.svc.{}", self.zone)
    }

    pub async fn explain(&self, name: &str) -> Result<Explanation> {
        client::explain(self.admin, name).await
    }

    /// `None` for a name that slicedns doesn't serve.
    pub async fn explain_if_served(&self, name: &str) -> Result<Option<Explanation>> {
        if !name.ends_with(&format!(".{}", self.zone)) || name_or_address(name).is_err() {
            return Ok(None);
        }
        Ok(Some(self.explain(name).await?).filter(|explanation| !explanation.is_refused()))
    }
}
