//! What follows from a history: each endpoint's standing, and whether the Pod must be read.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;

use super::{History, Presence, ServiceFamily, Urgency, WrittenAddress};
use crate::model::object::{Key, Pod, Uid};
use crate::zone::evidence::standing::{Judgement, Standing, standing};
use crate::zone::evidence::statement::{Statement, StatementId};

impl History {
    /// Brings every verdict up to date. Call it after each change.
    pub fn review(&mut self) {
        self.compare_own_with_ordinary_slices();
        let pod = self.pod().cloned();
        self.remember_disproofs(pod.as_deref());
        // Once we know why an endpoint was withdrawn, no read has to find that out.
        self.withdrawal.take_if(|withdrawal| {
            self.past.disproof_of(withdrawal.of.uid, withdrawal.of.address).is_some()
        });
        self.judge_statements(pod.as_deref());
    }

    /// Gives each endpoint its standing, and finds out whether any has overtaken the Pod.
    fn judge_statements(&mut self, pod: Option<&Pod>) {
        self.is_overtaken = self.withdrawal.as_ref().is_some_and(|w| w.silences_pod);
        self.latest_ahead = HashMap::default();
        for (id, statement) in &mut self.statements {
            statement.standing = match standing(id, statement, pod, &self.past) {
                // No read will come to end the doubt, so it must not silence anything.
                Standing::Ahead if matches!(self.presence, Presence::Unasked) => Standing::Unjudged,
                standing => standing,
            };
            match statement.standing {
                Standing::Agrees => statement.pod_is_as_new = true,
                // Another namespace's slice casts no doubt on the Pod.
                _ if !statement.last_write.same_namespace => {}
                Standing::Ahead => {
                    self.is_overtaken = true;
                    let this =
                        WrittenAddress { version: statement.first_version, address: id.address };
                    let latest = self.latest_ahead.entry(ServiceFamily::of(id)).or_insert(this);
                    *latest = this.max(*latest);
                }
                Standing::BeforeStatus => {
                    let reported = pod.and_then(|pod| pod.address_like(id.address));
                    // If the status has an address at all, it is one that the Pod has left.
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

    /// Finds out whether a Pod's own slice is newer than its status. A slice's version can't be
    /// compared with a Pod's, but it can with that of an ordinary slice, which copies the status.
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
            // The own slice's version may come from a later write that left this endpoint alone,
            // and so make it look newer than it is. We trust it only against a Pod that isn't
            // ready: a ready one has no init container left that could have registered.
            let starting = pod.as_ref().filter(|pod| !pod.ready);
            let reported = starting.and_then(|pod| pod.address_like(id.address));
            let copied_at = reported.and_then(|address| first_said.get(&(id.uid, address)));
            statement.follows_status =
                copied_at.is_some_and(|version| *version < statement.first_version);
        }
    }

    pub fn judge(&self, id: &StatementId) -> Option<Judgement> {
        let statement = self.statements.get(id)?;
        let has_later_address =
            self.latest_ahead.get(&ServiceFamily::of(id)).is_some_and(|latest| {
                latest.version > statement.first_version && latest.address != id.address
            });
        // A later write is not always later news: a late controller writes old addresses. So it
        // doesn't overtake a Pod's own slice that neither the Pod nor any ordinary slice has
        // caught up with.
        let is_unconfirmed = matches!(statement.standing, Standing::Ahead | Standing::BeforeStatus)
            && statement.last_write.self_registered
            && !statement.was_echoed;
        Some(Judgement {
            standing: statement.standing,
            is_overtaken: has_later_address && !is_unconfirmed,
            is_unlisted: statement.standing == Standing::Unjudged
                && matches!(self.presence, Presence::Unlisted),
            readiness_is_newer: statement.readiness.pod_is_newer(),
        })
    }

    pub fn statement(&self, id: &StatementId) -> Option<&Statement> {
        self.statements.get(id)
    }

    pub fn need_for_a_read(&self) -> Option<Urgency> {
        let is_in_doubt = |statement: &Statement| match statement.standing {
            Standing::Ahead => true,
            Standing::Unjudged => matches!(self.presence, Presence::Unknown | Presence::Unlisted),
            Standing::Agrees | Standing::BeforeStatus | Standing::Disproved(_) => false,
        };
        let is_needed = self.is_disputed
            || self.withdrawal.is_some()
            || self.statements.values().any(is_in_doubt);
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
