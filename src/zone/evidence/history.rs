//! All that is known under one Pod's name: the Pod, its past, and the endpoints that name it.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::past::Past;
use super::standing::{Disproof, Judgement, Standing, standing};
use super::statement::{Statement, StatementId, Write};
use crate::model::event::{FoundPod, Moment};
use crate::model::object::{Key, Pod, Uid};

/// How often a Pod may move while its status still shows none of it.
const MAX_EARLIER_ADDRESSES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A Pod that we watch, or did, and the slices disagree.
    Conflict,
    /// Slices name a Pod that we never saw. Most such Pods are alive and outside the selector.
    Stranger,
}

#[derive(Default)]
enum Presence {
    /// The watch doesn't have it, and nobody has asked why.
    #[default]
    Unknown,
    Watched(Arc<Pod>),
    /// A consistent list lacked it, so it was deleted or is outside the selector.
    Unlisted,
    /// The watch doesn't have it, and it isn't worth asking why.
    Unasked,
    /// It was absent, or outside the selector with this UID.
    NotWatched(Option<Uid>),
}

/// A consistent read of this one Pod.
pub struct Read {
    pub began: Moment,
    pub ended: Moment,
    pub version: u64,
    pub found: FoundPod,
}

/// A slice stopped listing the Pod, which may be news of its end.
struct Withdrawal {
    of: StatementId,
    at: Moment,
    /// Whether the Pod has no say until it is read.
    silences_pod: bool,
}

#[derive(Default)]
pub struct History {
    /// The newest that we know, from the watch or from a read.
    presence: Presence,
    /// What the watch said last, and that event's version.
    watched: Option<Arc<Pod>>,
    watched_version: u64,
    /// The version and the end of a read that the watch has yet to pass.
    read_ahead: Option<(u64, Moment)>,
    /// Of the last watched Pod, even if that has left the watch.
    last_uid: Option<Uid>,
    past: Past,
    statements: HashMap<StatementId, Statement>,
    withdrawal: Option<Box<Withdrawal>>,
    /// For each Service and family, the latest endpoint that is ahead: its version and address.
    news: HashMap<(Key, bool), (u64, IpAddr)>,
    pub is_overtaken: bool,
    pub is_disputed: bool,
    pub is_being_read: bool,
    pub place_in_queue: Option<(Urgency, Moment)>,
    pub is_listed_as_idle: bool,
}

/// What slices say.
impl History {
    /// One slice named this Pod in `before`, and now names it in `after`, each ready or not.
    pub fn restate(
        &mut self,
        before: &[StatementId],
        after: Vec<(StatementId, bool)>,
        write: Write,
    ) {
        let kept: HashSet<&StatementId> = after.iter().map(|(id, _)| id).collect();
        let dropped: Vec<(StatementId, Statement)> = (before.iter())
            .filter(|id| !kept.contains(id))
            .filter_map(|id| self.statements.remove_entry(id))
            .collect();
        if after.is_empty() {
            return self.note_withdrawal(dropped, write);
        }
        for (id, ready) in after {
            if let Some(statement) = self.statements.get_mut(&id) {
                statement.last_write = write;
                statement.readiness.slice_says(ready, write.at);
                continue;
            }
            // An endpoint that is back, perhaps in another slice, was not news of an end.
            self.withdrawal.take_if(|withdrawal| {
                let of = &withdrawal.of;
                of.service == id.service && of.uid == id.uid && of.address == id.address
            });
            self.reconsider();
            let mut statement = Statement::new(write, ready);
            statement.is_placed = match self.presence {
                Presence::NotWatched(uid) => uid == Some(id.uid),
                // We saw this very Pod, and a list has missed it since.
                Presence::Unlisted => self.last_uid == Some(id.uid),
                _ => false,
            };
            if write.self_registered {
                statement.set_earlier_addresses(self.addresses_before(&id, dropped.first()));
            }
            self.statements.insert(id, statement);
        }
    }

    fn note_withdrawal(&mut self, dropped: Vec<(StatementId, Statement)>, write: Write) {
        let is_news = |statement: &Statement| match statement.standing {
            Standing::Agrees | Standing::Ahead | Standing::BeforeStatus => write.same_namespace,
            Standing::Unjudged | Standing::Disproved(_) => false,
        };
        let Some((id, statement)) = dropped.into_iter().find(|(_, s)| is_news(s)) else { return };
        // A Pod's own slice only repeats the Pod, which must answer without a gap when it goes.
        let was_only_a_repeat = write.self_registered && statement.standing == Standing::Agrees;
        let was_silenced = self.withdrawal.as_ref().is_some_and(|earlier| earlier.silences_pod);
        self.withdrawal = Some(Box::new(Withdrawal {
            of: id,
            at: write.at,
            silences_pod: was_silenced || !was_only_a_repeat,
        }));
    }

    /// Where the Pod was before it wrote `id`: as its status says, and as the same slice said.
    fn addresses_before(
        &mut self,
        id: &StatementId,
        replaced: Option<&(StatementId, Statement)>,
    ) -> Vec<IpAddr> {
        let pod = self.pod().filter(|pod| pod.uid == Some(id.uid));
        let mut addresses = Vec::from_iter(pod.and_then(|pod| pod.address_like(id.address)));
        if let Some((old_id, old)) = replaced.filter(|(old_id, _)| old_id.uid == id.uid) {
            if addresses.contains(&old_id.address) {
                // The slice was level with the status, so this is news even if the Pod had the
                // address once before.
                self.past.revive(id.uid, &[id.address]);
            }
            addresses.push(old_id.address);
            addresses.extend(old.earlier_addresses());
        }
        addresses.truncate(MAX_EARLIER_ADDRESSES);
        addresses
    }
}

/// What Pods say.
impl History {
    pub fn watch_saw(&mut self, pod: Arc<Pod>) {
        self.watched = Some(pod.clone());
        let is_gone = pod.uid.is_some_and(|uid| self.past.is_gone(uid));
        if self.watch_reaches(pod.version) && !is_gone {
            self.learn(pod);
        }
    }

    pub fn watch_lost(&mut self, version: u64, is_deleted: bool) {
        let lost = self.watched.take();
        if let Some(uid) = lost.and_then(|pod| pod.uid).filter(|_| is_deleted) {
            self.past.end(uid, Disproof::Deleted);
        }
        if self.watch_reaches(version) {
            self.presence = Presence::Unknown;
        }
    }

    /// Notes an event's version, and tells whether the event is newer than every read.
    fn watch_reaches(&mut self, version: u64) -> bool {
        self.watched_version = version;
        self.read_ahead.take_if(|(read_version, _)| version > *read_version);
        self.read_ahead.is_none()
    }

    pub fn listed(&mut self, began: Moment, version: u64) {
        // The moments still tell when the versions don't, as after a restore of etcd.
        self.read_ahead.take_if(|(read, ended)| *read <= version || *ended < began);
        self.watched_version = 0;
        if self.read_ahead.is_none() {
            match self.watched.clone() {
                Some(pod) => self.learn(pod),
                None if matches!(self.presence, Presence::Unasked | Presence::NotWatched(_)) => {}
                None => self.presence = Presence::Unlisted,
            }
        }
        self.place_before(began);
    }

    pub fn read(&mut self, read: Read, is_overtaken_by_list: bool) {
        let is_newest = !is_overtaken_by_list && read.version >= self.watched_version;
        self.end_what_is_missing(&read, is_newest);
        if is_newest {
            self.read_ahead = Some((read.version, read.ended));
        }
        match read.found {
            FoundPod::Watched(pod) if is_newest => self.learn(pod),
            FoundPod::Watched(_) => {}
            _ if !is_newest && self.pod().is_some() => {}
            FoundPod::Absent => self.presence = Presence::NotWatched(None),
            FoundPod::Unwatched(uid) => self.stop_judging(uid),
        }
        self.place_before(read.began);
    }

    /// A Pod that existed before the read, and that the read didn't find, is over.
    fn end_what_is_missing(&mut self, read: &Read, is_newest: bool) {
        let (found_uid, disproof) = match &read.found {
            FoundPod::Absent => (None, Disproof::Deleted),
            FoundPod::Watched(pod) if pod.uid.is_some() => (pod.uid, Disproof::Replaced),
            FoundPod::Unwatched(uid) if uid.is_some() => (*uid, Disproof::Replaced),
            FoundPod::Watched(_) | FoundPod::Unwatched(_) => return,
        };
        if let Some(last) = self.last_uid.filter(|last| is_newest && Some(*last) != found_uid) {
            self.past.end(last, disproof);
        }
        for (id, statement) in &mut self.statements {
            if statement.since < read.began && Some(id.uid) != found_uid {
                statement.standing = Standing::Disproved(disproof);
                if statement.last_write.same_namespace {
                    self.past.note(id.uid, id.address, disproof);
                }
            }
        }
    }

    /// The Pod lives outside the selector, where we won't see what it does next.
    fn stop_judging(&mut self, uid: Option<Uid>) {
        self.presence = Presence::NotWatched(uid);
        let Some(uid) = uid else { return };
        self.past.forget(uid);
        for (_, statement) in self.statements.iter_mut().filter(|(id, _)| id.uid == uid) {
            statement.standing = Standing::Unjudged;
            statement.is_placed = true;
        }
    }

    pub fn leave_unasked(&mut self) {
        if self.pod().is_none() {
            self.presence = Presence::Unasked;
        }
        self.withdrawal = None;
        self.is_disputed = false;
    }

    pub fn reconsider(&mut self) {
        if let Presence::Unasked = self.presence {
            self.presence = Presence::Unknown;
        }
    }

    pub fn start_afresh(&mut self, now: Moment) {
        self.past = Past::default();
        self.last_uid = None;
        self.presence = Presence::NotWatched(None);
        for statement in self.statements.values_mut() {
            *statement = Statement::new(statement.last_write, statement.readiness.ready);
        }
        self.listed(now, 0);
    }

    fn place_before(&mut self, read_began: Moment) {
        for statement in self.statements.values_mut() {
            statement.place_before(read_began);
        }
        self.withdrawal.take_if(|withdrawal| withdrawal.at < read_began);
        self.is_disputed = false;
    }

    /// Takes a newer state of the Pod, and remembers what that leaves behind.
    fn learn(&mut self, pod: Arc<Pod>) {
        let before = std::mem::replace(&mut self.presence, Presence::Watched(pod.clone()));
        let Some(uid) = pod.uid else { return };
        let predecessor = self.last_uid.replace(uid).filter(|last| *last != uid);
        if let Some(last) = predecessor.filter(|last| !self.past.is_gone(*last)) {
            self.past.end(last, Disproof::Replaced);
        }
        if pod.finished {
            self.past.end(uid, Disproof::Finished);
        } else {
            self.past.revive(uid, &pod.addresses);
        }
        if let Presence::Watched(before) = before
            && before.uid == pod.uid
        {
            self.note_changes(uid, &before, &pod);
        }
    }

    fn note_changes(&mut self, uid: Uid, before: &Pod, after: &Pod) {
        for &address in before.addresses.iter().filter(|a| !after.addresses.contains(a)) {
            self.past.note(uid, address, Disproof::Moved);
        }
        let readiness_changed = before.is_serving() != after.is_serving();
        let labels_changed = before.labels != after.labels;
        for (_, statement) in self.statements.iter_mut().filter(|(id, _)| id.uid == uid) {
            if readiness_changed {
                statement.readiness.pod_changed();
            }
            if labels_changed {
                statement.note_former_labels(&before.labels);
            }
        }
        self.is_disputed &= !(readiness_changed || labels_changed);
    }
}

/// Conclusions.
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
