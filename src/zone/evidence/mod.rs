//! Whether an endpoint or the Pod that it names is the newer word.
//!
//! Slices and Pods come on separate watches, either of which may be late, and their versions
//! can't be compared. So nothing here looks at a clock. Only order counts:
//!
//! - what we saw a Pod leave behind is over, whenever a slice names it;
//! - an endpoint that we stored before a consistent read of its Pod began is judged by that read;
//! - any other endpoint that disagrees with our Pod may be newer. It stands, and asks for a read.
//!
//! Events go in and verdicts come out. There is no I/O here.

mod history;
mod past;
mod standing;
mod statement;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::event::{FoundPod, Moment};
use crate::model::object::{Endpoint, Key, Pod, Slice};
use crate::model::selector::Labels;
use history::{History, Urgency};
use statement::{Listing, Rewrite, StatementId};

pub use standing::{Disproof, Judgement, Standing};

/// How many names are remembered after their Pod and every endpoint on it have gone. If a late
/// controller names a Pod that we forgot, a read disproves it again.
const MAX_IDLE_NAMES: usize = 4096;

#[derive(Default)]
pub struct Evidence {
    /// By the Pod's name. Boxed, since up to half of a table's slots are empty.
    histories: HashMap<Key, Box<History>>,
    now: Moment,
    /// The version of the last list of all Pods.
    listed_version: u64,
    /// The Pods to read, the most urgent first and then the longest waiting.
    to_read: BTreeSet<(Urgency, Moment, Key)>,
    /// Names that had nothing left but their past, the oldest first.
    idle: VecDeque<Key>,
    /// See [`Self::take_changed`].
    changed: HashSet<Key>,
}

/// What the watches tell us.
impl Evidence {
    /// A slice was written, or has gone. Both values are for one slice of one Service.
    /// Returns a Pod that it names and that too many endpoints name already, if there is one.
    pub fn slice_changed(
        &mut self,
        old: Option<&Slice>,
        new: Option<&Slice>,
        is_self_registered: bool,
    ) -> Option<Key> {
        let slice = new.or(old)?;
        let mut named_too_often = None;
        let now = self.advance();
        let mut by_pod: HashMap<&Key, Rewrite> = HashMap::default();
        for (pod, id, _) in statements_of(old) {
            by_pod.entry(pod).or_default().before.push(id);
        }
        for (pod, id, endpoint) in statements_of(new) {
            by_pod.entry(pod).or_default().after.push(Listing { id, ready: endpoint.ready });
        }
        for (pod, rewrite) in by_pod {
            let history = self.histories.entry(pod.clone()).or_default();
            let write = statement::SliceWrite {
                at: now,
                version: slice.version,
                self_registered: is_self_registered,
                same_namespace: slice.key.namespace() == pod.namespace(),
            };
            if history.restate(rewrite, write).is_err() {
                named_too_often = Some(pod.clone());
            }
            self.review(pod);
        }
        named_too_often
    }

    /// The Pod watch brought a Pod.
    pub fn pod_seen(&mut self, pod: Arc<Pod>) {
        let key = pod.key.clone();
        self.histories.entry(key.clone()).or_default().watch_saw(pod);
        self.review(&key);
    }

    /// A Pod left the watch. Unless `is_deleted`, it may only have lost its labels.
    pub fn pod_left(&mut self, key: &Key, version: u64, is_deleted: bool) {
        if let Some(history) = self.histories.get_mut(key) {
            history.watch_lost(version, is_deleted);
            self.review(key);
        }
    }

    /// A consistent list of the watched Pods is complete, and each of them has been seen.
    pub fn pods_listed(&mut self, began: Moment, version: u64) {
        self.listed_version = version;
        self.edit_all(|history| history.listed(began, version));
    }

    /// Everything stored is of one moment, as in a dump. Nothing came before it, and no Pod that
    /// it lacks can be asked for.
    pub fn take_as_snapshot(&mut self) {
        let now = self.advance();
        self.edit_all(|history| history.start_afresh(now));
    }

    /// Returns a new moment, later than all that has been stored so far.
    pub fn advance(&mut self) -> Moment {
        self.now = self.now.next();
        self.now
    }
}

/// Reads of single Pods.
impl Evidence {
    /// The next Pod to read. Answer with `pod_read`, `read_failed` or `skip_read`.
    pub fn begin_read(&mut self) -> Option<(Key, Moment)> {
        let (_, _, key) = self.to_read.pop_first()?;
        let history = self.histories.get_mut(&key)?;
        history.place_in_queue = None;
        history.is_being_read = true;
        Some((key, self.advance()))
    }

    pub fn pod_read(&mut self, key: &Key, began: Moment, version: u64, found: FoundPod) {
        let now = self.advance();
        let is_older_than_list = version < self.listed_version;
        self.end_read(key, |history| {
            history.read(history::Read { began, ended: now, version, found }, is_older_than_list);
        });
    }

    pub fn read_failed(&mut self, key: &Key) {
        self.end_read(key, |_| {});
    }

    /// For a Pod that is not worth a read. Its endpoints stand, unjudged.
    pub fn skip_read(&mut self, key: &Key) {
        self.end_read(key, History::leave_unasked);
    }

    /// Takes back `skip_read`.
    pub fn reconsider(&mut self, key: &Key) {
        if self.histories.get_mut(key).is_some_and(|history| history.reconsider()) {
            self.review(key);
        }
    }

    /// A Service's slices and this Pod disagree on whether it belongs in the answer, and the
    /// slices may be newer. Only the caller can see that, since it depends on the Service.
    pub fn dispute(&mut self, key: &Key) {
        if let Some(history) = self.histories.get_mut(key) {
            history.is_disputed = true;
            self.requeue(key);
        }
    }

    pub fn waiting_reads(&self) -> usize {
        self.to_read.len()
    }

    fn end_read(&mut self, key: &Key, conclude: impl FnOnce(&mut History)) {
        if let Some(history) = self.histories.get_mut(key) {
            history.is_being_read = false;
            conclude(history);
            self.review(key);
        }
    }
}

/// Verdicts.
impl Evidence {
    pub fn judge(&self, slice: &Slice, endpoint: &Endpoint) -> Judgement {
        let judged = endpoint.pod.as_ref().and_then(|(pod, uid)| {
            self.histories.get(pod)?.judge(&StatementId::new(slice, *uid, endpoint.address))
        });
        judged.unwrap_or_default()
    }

    /// For an endpoint whose Pod lacks its Service's labels: whether the Pod is known to be newer
    /// than the endpoint. It is if it was read after the endpoint came, or if we have since seen it
    /// lose labels that `did_select` accepts.
    pub fn was_deselected_since(
        &self,
        slice: &Slice,
        endpoint: &Endpoint,
        did_select: impl Fn(&Labels) -> bool,
    ) -> bool {
        let statement = endpoint.pod.as_ref().and_then(|(pod, uid)| {
            self.histories.get(pod)?.statement(&StatementId::new(slice, *uid, endpoint.address))
        });
        statement.is_some_and(|s| s.was_read || s.former_labels().iter().any(did_select))
    }

    /// The newest that we know of a watched Pod, from the watch or from a read.
    pub fn pod(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.histories.get(key)?.pod()
    }

    /// Whether a slice may know that this Pod was since replaced, moved or removed.
    pub fn is_overtaken(&self, key: &Key) -> bool {
        self.histories.get(key).is_some_and(|history| history.is_overtaken)
    }

    pub fn was_ever_watched(&self, key: &Key) -> bool {
        self.histories.get(key).is_some_and(|history| history.was_ever_watched())
    }

    /// The Services whose slices name this Pod, or have just stopped. There may be repeats.
    pub fn services_naming(&self, key: &Key) -> impl Iterator<Item = &Key> {
        self.histories.get(key).into_iter().flat_map(|history| history.services())
    }

    /// The Pod names whose verdicts may have changed since the last call.
    pub fn take_changed(&mut self) -> HashSet<Key> {
        std::mem::take(&mut self.changed)
    }
}

impl Evidence {
    fn edit_all(&mut self, edit: impl Fn(&mut History)) {
        self.histories.values_mut().for_each(|history| edit(history));
        let keys: Vec<Key> = self.histories.keys().cloned().collect();
        for key in &keys {
            self.review(key);
        }
    }

    /// Brings one name's verdicts, and its places in the queues, up to date after a change.
    fn review(&mut self, key: &Key) {
        let Some(history) = self.histories.get_mut(key) else { return };
        history.review();
        if history.is_idle() && !history.is_queued_as_idle {
            history.is_queued_as_idle = true;
            self.idle.push_back(key.clone());
        }
        self.changed.insert(key.clone());
        self.requeue(key);
        self.forget_the_oldest_idle_name();
    }

    /// Puts a Pod into the queue of reads, moves it or takes it out, as its history now asks.
    fn requeue(&mut self, key: &Key) {
        let Some(history) = self.histories.get_mut(key) else { return };
        let urgency = history.need_for_a_read();
        if urgency == history.place_in_queue.map(|(urgency, _)| urgency) {
            return;
        }
        if let Some((urgency, since)) = history.place_in_queue {
            self.to_read.remove(&(urgency, since, key.clone()));
        }
        history.place_in_queue = urgency.map(|urgency| (urgency, self.now));
        self.to_read.extend(urgency.map(|urgency| (urgency, self.now, key.clone())));
    }

    fn forget_the_oldest_idle_name(&mut self) {
        if self.idle.len() <= MAX_IDLE_NAMES {
            return;
        }
        let Some(key) = self.idle.pop_front() else { return };
        let Some(history) = self.histories.get_mut(&key) else { return };
        history.is_queued_as_idle = false;
        if !history.is_idle() {
            return;
        }
        if let Some((urgency, since)) = history.place_in_queue {
            self.to_read.remove(&(urgency, since, key.clone()));
        }
        self.histories.remove(&key);
    }
}

/// The endpoints that name a Pod by its UID, each with that Pod's name.
fn statements_of(slice: Option<&Slice>) -> impl Iterator<Item = (&Key, StatementId, &Endpoint)> {
    slice.into_iter().flat_map(|slice| {
        slice.endpoints.iter().filter_map(|endpoint| {
            let (pod, uid) = endpoint.pod.as_ref()?;
            Some((pod, StatementId::new(slice, *uid, endpoint.address), endpoint))
        })
    })
}
