//! One endpoint's word that a Pod has an address, followed through the rewrites of its slice.

use std::hash::BuildHasher;
use std::net::IpAddr;

use super::Standing;
use crate::model::event::Moment;
use crate::model::object::{Key, Slice, Uid};
use crate::model::selector::Labels;

/// Past this many changes of labels, a read has to tell which side is newer.
const MAX_FORMER_LABELS: usize = 4;

/// What makes an endpoint the same one after its slice is rewritten.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StatementId {
    pub service: Key,
    /// A hash of the slice's name, which is only ever compared.
    slice: u64,
    pub uid: Uid,
    pub address: IpAddr,
}

impl StatementId {
    pub fn new(slice: &Slice, uid: Uid, address: IpAddr) -> Self {
        let name = foldhash::quality::FixedState::default().hash_one(&slice.key);
        Self { service: slice.service.clone(), slice: name, uid, address }
    }
}

/// The endpoints of one slice that name one Pod, before a write and after it.
#[derive(Default)]
pub struct Rewrite {
    pub before: Vec<StatementId>,
    pub after: Vec<Listing>,
}

/// An endpoint as a write of its slice lists it.
pub struct Listing {
    pub id: StatementId,
    pub ready: bool,
}

/// One write of a slice.
#[derive(Clone, Copy)]
pub struct SliceWrite {
    pub at: Moment,
    pub version: u64,
    pub self_registered: bool,
    /// Whether the slice is in the Pod's namespace. One that isn't can be disproved, but casts
    /// no doubt on the Pod, or one tenant could silence another's.
    pub same_namespace: bool,
}

pub struct Statement {
    /// When we first stored it.
    pub since: Moment,
    /// The version of the slice that first had it.
    pub first_version: u64,
    pub last_write: SliceWrite,
    pub standing: Standing,
    /// Whether our knowledge of the Pod is at least as new as this: the Pod once agreed with it, or
    /// was read after it came. From then on, a Pod that disagrees disproves it.
    pub pod_is_as_new: bool,
    /// For a self-registered one: whether an ordinary slice has said the same.
    pub was_echoed: bool,
    /// For a self-registered one: whether it was written after an ordinary slice had copied the
    /// address that the Pod's status shows. The status is then the older of the two.
    pub follows_status: bool,
    pub readiness: Readiness,
    /// Whether the Pod was read since this was stored.
    pub was_read: bool,
    /// Boxed, since few statements have any and there are three for each Pod.
    former: Option<Box<Former>>,
}

/// Earlier states of a statement's Pod.
#[derive(Default)]
struct Former {
    /// For a self-registered statement: addresses that the Pod had before it was written. While
    /// its status shows one of them, the status trails the slice.
    addresses: Vec<IpAddr>,
    /// The last few sets of labels that the Pod has had, and lost, since it was stored.
    labels: Vec<Labels>,
}

impl Statement {
    pub fn new(write: SliceWrite, ready: bool) -> Self {
        Self {
            since: write.at,
            first_version: write.version,
            last_write: write,
            standing: Standing::Ahead,
            pod_is_as_new: false,
            was_echoed: false,
            follows_status: false,
            readiness: Readiness { ready, since: write.at, slice_lead: 0 },
            was_read: false,
            former: None,
        }
    }

    pub fn earlier_addresses(&self) -> &[IpAddr] {
        self.former.as_ref().map_or(&[], |former| &former.addresses)
    }

    pub fn set_earlier_addresses(&mut self, addresses: Vec<IpAddr>) {
        if !addresses.is_empty() {
            self.former.get_or_insert_default().addresses = addresses;
        }
    }

    pub fn former_labels(&self) -> &[Labels] {
        self.former.as_ref().map_or(&[], |former| &former.labels)
    }

    pub fn note_former_labels(&mut self, labels: &Labels) {
        let former = &mut self.former.get_or_insert_default().labels;
        if former.len() == MAX_FORMER_LABELS {
            former.remove(0);
        }
        former.push(labels.clone());
    }

    /// Notes a consistent read of the Pod, which is newer than all that we stored before it began.
    pub fn note_read(&mut self, read_began: Moment) {
        if self.since < read_began {
            self.pod_is_as_new = true;
            self.was_read = true;
        }
        if self.readiness.since < read_began {
            // However many changes either side has shown, the read is newer than the slice.
            self.readiness.slice_lead = -1;
        }
    }
}

/// Readiness goes back and forth, so agreeing once doesn't show that two watches are level: a
/// late Pod watch may still have both changes to replay. So the changes on each side are counted.
pub struct Readiness {
    pub ready: bool,
    /// When the slice last changed `ready`.
    since: Moment,
    /// How many more changes the slice has shown than the Pod. Below zero, the Pod is newer.
    slice_lead: i8,
}

impl Readiness {
    pub fn slice_says(&mut self, ready: bool, at: Moment) {
        if ready == self.ready {
            return;
        }
        self.ready = ready;
        self.since = at;
        // A controller skips the changes that it was too late for, so one write may catch up
        // with any number of them.
        self.slice_lead = self.slice_lead.saturating_add(1).max(0);
    }

    pub fn pod_changed(&mut self) {
        self.slice_lead = self.slice_lead.saturating_sub(1);
    }

    pub fn pod_is_newer(&self) -> bool {
        self.slice_lead < 0
    }
}
