//! What the Pods of one name are known to have left behind.

use std::net::IpAddr;

use super::Disproof;
use crate::model::object::Uid;

/// A few are enough. An endpoint that is already disproved stays so without its entry. And if a
/// late controller writes one whose entry is forgotten, a read disproves it again.
const MAX_ENTRIES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
struct Departure {
    uid: Uid,
    /// The address that it left, or `None` if the Pod as a whole is over.
    address: Option<IpAddr>,
    disproof: Disproof,
}

/// The oldest first.
#[derive(Default)]
pub struct Past(Vec<Departure>);

impl Past {
    /// Notes that a Pod as a whole is over, in the place of all else that is known of it.
    pub fn end(&mut self, uid: Uid, disproof: Disproof) {
        self.0.retain(|entry| entry.uid != uid);
        self.push(Departure { uid, address: None, disproof });
    }

    /// Adds why a Pod doesn't have an address, unless a reason is known already.
    pub fn note(&mut self, uid: Uid, address: IpAddr, disproof: Disproof) {
        match disproof {
            _ if self.disproof_of(uid, address).is_some() => {}
            Disproof::Moved => self.push(Departure { uid, address: Some(address), disproof }),
            _ => self.end(uid, disproof),
        }
    }

    /// The Pod is alive, at these addresses, whatever we had concluded.
    pub fn revive(&mut self, uid: Uid, addresses: &[IpAddr]) {
        self.0.retain(|entry| {
            entry.uid != uid || entry.address.is_some_and(|left| !addresses.contains(&left))
        });
    }

    /// Drops all that is known of one Pod.
    pub fn forget(&mut self, uid: Uid) {
        self.0.retain(|entry| entry.uid != uid);
    }

    pub fn disproof_of(&self, uid: Uid, address: IpAddr) -> Option<Disproof> {
        let applies = |entry: &&Departure| {
            entry.uid == uid && entry.address.is_none_or(|left| left == address)
        };
        self.0.iter().find(applies).map(|entry| entry.disproof)
    }

    /// Whether the Pod no longer exists. A finished one still may.
    pub fn is_gone(&self, uid: Uid) -> bool {
        self.0.iter().any(|entry| entry.uid == uid && entry.disproof.is_final())
    }

    fn push(&mut self, entry: Departure) {
        if self.0.len() == MAX_ENTRIES {
            self.0.remove(0);
        }
        self.0.reserve_exact(1);
        self.0.push(entry);
    }
}
