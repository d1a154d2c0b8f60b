//! What follows from a history: each endpoint's standing, and whether the Pod must be read.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;

use super::{History, Presence, Urgency};
use crate::model::object::{Key, Pod, Uid};
use crate::zone::evidence::standing::{Judgement, Standing, standing};
use crate::zone::evidence::statement::{Statement, StatementId};

impl History {
    /// Brings every verdict up to date. Call it after each change.
    pub fn review(&mut self) {
        self.compare_own_with_ordinary_slices();
        let pod = self.pod().cloned();
        self.remember_disproofs(pod.as_deref());
        self.withdrawal.take_if(|withdrawal| {
            self.past.disproof_of(withdrawal.of.uid, withdrawal.of.address).is_some()
        });
        self.is_overtaken = self.withdrawal.as_ref().is_some_and(|w| w.silences_pod);
        self.news = HashMap::default();
        for (id, statement) in &mut self.statements {
            statement.standing = match standing(id, statement, pod.as_deref(), &self.past) {
                Standing::Ahead if matches!(self.presence, Presence::Unasked) => Standing::Unjudged,
                standing => standing,
            };
            match statement.standing {
                Standing::Agrees => statement.is_placed = true,
                _ if !statement.last_write.same_namespace => {}
                Standing::Ahead => {
                    self.is_overtaken = true;
                    let this = (statement.first_version, id.address);
                    let key = (id.service.clone(), id.address.is_ipv6());
                    let latest = self.news.entry(key).or_insert(this);
                    *latest = this.max(*latest);
                }
                Standing::BeforeStatus => {
                    let reported = pod.as_ref().and_then(|pod| pod.address_like(id.address));
                    self.is_overtaken |= reported.is_some();
                }
                Standing::Unjudged | Standing::Disproved(_) => {}
            }
        }
    }

    /// What disproves one endpoint disproves the same in any other slice, now or later.
    fn remember_disproofs(&mut self, pod: Option<&Pod>) {
        for (id, statement) in &self.statements {
            if let Standing::Disproved(disproof) = standing(id, statement, pod, &self.past)
                && statement.standing != Standing::Disproved(disproof)
                && statement.last_write.same_namespace
            {
                self.past.note(id.uid, id.address, disproof);
            }
        }
    }

    /// The versions of slices can be compared, so ordinary slices can date a Pod's own.
    fn compare_own_with_ordinary_slices(&mut self) {
        let mut first_said: HashMap<(Uid, IpAddr), u64> = HashMap::default();
        for (id, statement) in &self.statements {
            if statement.last_write.same_namespace && !statement.last_write.self_registered {
                let version = first_said.entry((id.uid, id.address)).or_insert(u64::MAX);
                *version = statement.first_version.min(*version);
            }
        }
        let pod = self.pod().cloned();
        let own = self.statements.iter_mut().filter(|(_, s)| s.last_write.self_registered);
        for (id, statement) in own {
            statement.was_echoed |= first_said.contains_key(&(id.uid, id.address));
            // The slice's version may be from a write that left the endpoint alone. So this
            // doesn't hold against a ready Pod, which has no init container left to register.
            let starting = pod.as_ref().filter(|pod| !pod.ready);
            let reported = starting.and_then(|pod| pod.address_like(id.address));
            statement.follows_status = (reported
                .and_then(|address| first_said.get(&(id.uid, address))))
            .is_some_and(|version| *version < statement.first_version);
        }
    }

    pub fn judge(&self, id: &StatementId) -> Option<Judgement> {
        let statement = self.statements.get(id)?;
        let has_later_news = (self.news.get(&(id.service.clone(), id.address.is_ipv6())))
            .is_some_and(|&(version, address)| {
                version > statement.first_version && address != id.address
            });
        // A Pod's own slice that nobody else has caught up with may be newer still than that
        // news, which a late controller could have written.
        let is_unconfirmed = matches!(statement.standing, Standing::Ahead | Standing::BeforeStatus)
            && statement.last_write.self_registered
            && !statement.was_echoed;
        Some(Judgement {
            standing: statement.standing,
            is_overtaken: has_later_news && !is_unconfirmed,
            is_unlisted: statement.standing == Standing::Unjudged
                && matches!(self.presence, Presence::Unlisted),
            readiness_is_newer: statement.readiness.pod_is_newer(),
        })
    }

    pub fn statement(&self, id: &StatementId) -> Option<&Statement> {
        self.statements.get(id)
    }

    pub fn need_for_a_read(&self) -> Option<Urgency> {
        let is_open = |statement: &Statement| match statement.standing {
            Standing::Ahead => true,
            Standing::Unjudged => matches!(self.presence, Presence::Unknown | Presence::Unlisted),
            Standing::Agrees | Standing::BeforeStatus | Standing::Disproved(_) => false,
        };
        let is_needed =
            self.is_disputed || self.withdrawal.is_some() || self.statements.values().any(is_open);
        let urgency = if self.was_ever_watched() { Urgency::Conflict } else { Urgency::Stranger };
        (is_needed && !self.is_being_read).then_some(urgency)
    }

    pub fn pod(&self) -> Option<&Arc<Pod>> {
        match &self.presence {
            Presence::Watched(pod) => Some(pod),
            _ => None,
        }
    }

    pub fn was_ever_watched(&self) -> bool {
        self.last_uid.is_some()
    }

    pub fn services(&self) -> impl Iterator<Item = &Key> {
        let withdrawn = self.withdrawal.iter().map(|withdrawal| &withdrawal.of);
        self.statements.keys().chain(withdrawn).map(|id| &id.service)
    }

    /// Whether no answer depends on it now.
    pub fn is_idle(&self) -> bool {
        self.watched.is_none()
            && self.pod().is_none()
            && self.statements.is_empty()
            && !self.is_being_read
    }
}
