//! What a Pod's events, lists and reads do to a history.

use std::sync::Arc;

use super::{History, Presence, Read, ReadAhead};
use crate::model::event::{FoundPod, Moment};
use crate::model::object::{Pod, Uid};
use crate::zone::evidence::past::Past;
use crate::zone::evidence::statement::Statement;
use crate::zone::evidence::{Disproof, Standing};

impl History {
    pub fn watch_saw(&mut self, pod: Arc<Pod>) {
        self.watched = Some(pod.clone());
        let is_gone = pod.uid.is_some_and(|uid| self.past.is_gone(uid));
        if self.watch_reaches(pod.version) && !is_gone {
            self.learn(pod);
        }
    }

    pub fn watch_lost(&mut self, version: u64, is_deleted: bool) {
        let lost_uid = self.watched.take().and_then(|pod| pod.uid);
        if is_deleted && let Some(uid) = lost_uid {
            self.past.end(uid, Disproof::Deleted);
        }
        if self.watch_reaches(version) {
            self.presence = Presence::Unknown;
        }
    }

    /// Notes an event's version, and tells whether the event is newer than every read.
    fn watch_reaches(&mut self, version: u64) -> bool {
        self.watched_version = version;
        self.read_ahead.take_if(|read| version > read.version);
        self.read_ahead.is_none()
    }

    /// A consistent list of all watched Pods is complete.
    pub fn listed(&mut self, began: Moment, version: u64) {
        // The list replaces a read with a version no higher than its own. It also replaces one that
        // ended before it began, since versions go backwards when etcd is restored.
        self.read_ahead.take_if(|read| read.version <= version || read.ended < began);
        self.watched_version = 0;
        if self.read_ahead.is_none() {
            match self.watched.clone() {
                Some(pod) => self.learn(pod),
                None if matches!(self.presence, Presence::Unasked | Presence::NotWatched(_)) => {}
                None => self.presence = Presence::Unlisted,
            }
        }
        self.note_read(began);
    }

    /// Takes the result of a read. If the watch or a list has passed it meanwhile, it can't replace
    /// our Pod, but it still judges the endpoints that came before it began.
    pub fn read(&mut self, read: Read, is_older_than_list: bool) {
        let is_newest = !is_older_than_list && read.version >= self.watched_version;
        self.end_what_is_missing(&read, is_newest);
        if is_newest {
            self.read_ahead = Some(ReadAhead { version: read.version, ended: read.ended });
        }
        match read.found {
            FoundPod::Watched(pod) if is_newest => self.learn(pod),
            FoundPod::Watched(_) => {}
            _ if !is_newest && self.pod().is_some() => {}
            FoundPod::Absent => self.presence = Presence::NotWatched(None),
            FoundPod::Unwatched(uid) => self.stop_judging(uid),
        }
        self.note_read(read.began);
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
            statement.pod_is_as_new = true;
        }
    }

    /// Gives up on reading the Pod, and with that on the doubts that only a read could end.
    pub fn leave_unasked(&mut self) {
        if self.pod().is_none() {
            self.presence = Presence::Unasked;
        }
        self.withdrawal = None;
        self.is_disputed = false;
    }

    /// Takes back `leave_unasked`, and returns whether there was anything to take back.
    pub fn reconsider(&mut self) -> bool {
        let was_unasked = matches!(self.presence, Presence::Unasked);
        if was_unasked {
            self.presence = Presence::Unknown;
        }
        was_unasked
    }

    /// Forgets the past, and takes the Pod and the endpoints that we have as one consistent read.
    pub fn start_afresh(&mut self, now: Moment) {
        self.past = Past::default();
        self.last_uid = None;
        self.presence = Presence::NotWatched(None);
        for statement in self.statements.values_mut() {
            *statement = Statement::new(statement.last_write, statement.readiness.ready);
        }
        self.listed(now, 0);
    }

    /// Ends the doubts that were raised before a consistent read or list began.
    fn note_read(&mut self, read_began: Moment) {
        for statement in self.statements.values_mut() {
            statement.note_read(read_began);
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
        if readiness_changed || labels_changed {
            // The dispute was with the Pod as it used to be. A rebuild raises it again if need be.
            self.is_disputed = false;
        }
    }
}
