//! What we saw end: Pods, and their stays at an address. An endpoint that names one is refuted
//! with no read, however late it arrives.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::net::IpAddr;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use crate::model::object::{Key, Pod, Uid};
use crate::zone::judge::Flaw;

/// What ended longer ago than this many others takes a read to refute.
const KEPT: usize = 64;

/// The oldest first, each by a hash of the Pod's name, its UID and any address.
#[derive(Clone, Default)]
pub struct Endings(VecDeque<(u64, Flaw)>);

/// The same, for looking up.
pub struct EndingIndex(HashMap<u64, Flaw>);

fn hash(pod: &Key, uid: Uid, address: Option<IpAddr>) -> u64 {
    FixedState::default().hash_one((pod, uid, address))
}

impl Endings {
    /// With no `address`, it is the Pod itself that ended.
    pub fn note(&mut self, pod: &Pod, address: Option<IpAddr>, flaw: Flaw) {
        self.0.extend(pod.uid.map(|uid| (hash(&pod.key, uid, address), flaw)));
    }

    pub fn note_absent(&mut self, pod: &Key, uid: Uid) {
        self.0.push_back((hash(pod, uid, None), Flaw::Deleted));
    }

    /// Gives all of them, and from then on keeps only the latest.
    pub fn recall(&mut self) -> EndingIndex {
        let index = EndingIndex(self.0.iter().copied().collect());
        self.0.drain(..self.0.len().saturating_sub(KEPT));
        self.0.shrink_to(KEPT);
        index
    }
}

impl EndingIndex {
    /// How the Pod ended, or else its stay at `address`.
    pub fn of(&self, pod: &Key, uid: Uid, address: Option<IpAddr>) -> Option<Flaw> {
        [None, address].iter().find_map(|address| self.0.get(&hash(pod, uid, *address)).copied())
    }
}
