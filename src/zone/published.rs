//! The maps that queries read without a lock, and how a plane's answers get into them.

use std::cell::OnceCell;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use foldhash::fast::RandomState;
use papaya::{Guard, LocalGuard};
use tracing::{debug, warn};

use super::Zone;
use super::reverse::{Claimants, MAX_NAMES, Offer, Pointer, Withheld};
use super::view::View;
use crate::model::object::{Key, sorted_set};

#[derive(Default)]
pub struct Published {
    pub views: papaya::HashMap<Key, View, RandomState>,
    addresses: papaya::HashMap<IpAddr, Claimants, RandomState>,
    /// Held while one address is changed, since two planes that claim it may be rebuilt at once.
    changing_an_address: Mutex<()>,
    /// Those that have a Service.
    pub namespaces: papaya::HashSet<Box<[u8]>, RandomState>,
    /// See [`Zone::set_cut_off`].
    is_cut_off: AtomicBool,
    /// See [`Zone::set_handed_back`].
    is_handed_back: AtomicBool,
}

/// What one plane has in the maps, so that it can be taken out again.
#[derive(Clone, Default)]
pub struct Footprint {
    services: Box<[Key]>,
    addresses: Box<[IpAddr]>,
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.services.is_empty() && self.addresses.is_empty()
    }
}

impl Published {
    /// Puts a plane's new answers in the place of those in `footprint`.
    pub fn replace(
        &self,
        namespace: &str,
        footprint: &mut Footprint,
        views: Vec<View>,
        reverse: Offer,
    ) {
        if views.is_empty() {
            self.namespaces.pin().remove(namespace.as_bytes());
        } else if footprint.services.is_empty() {
            self.namespaces.pin().insert(namespace.as_bytes().into());
        }
        footprint.services = self.replace_views(&footprint.services, views);
        footprint.addresses = self.replace_addresses(namespace, &footprint.addresses, reverse);
    }

    fn replace_views(&self, old: &[Key], views: Vec<View>) -> Box<[Key]> {
        let published = self.views.pin();
        let services: Box<[Key]> = sorted_set(views.iter().map(|view| view.service.key.clone()));
        // An equal view is kept. A replaced one is freed only later, so a relist would otherwise
        // have every view in memory twice.
        for view in views.into_iter().filter(|v| published.get(&v.service.key) != Some(v)) {
            debug!(service = %view.service.key, addresses = view.addresses().len(), "publishing");
            published.insert(view.service.key.clone(), view);
        }
        for service in old.iter().filter(|key| services.binary_search(key).is_err()) {
            debug!(%service, "withdrawing");
            published.remove(service);
        }
        services
    }

    fn replace_addresses(&self, namespace: &str, old: &[IpAddr], offer: Offer) -> Box<[IpAddr]> {
        let Offer(mut shares) = offer;
        let addresses = shares.keys().copied().collect();
        for address in old {
            shares.entry(*address).or_default();
        }
        let published = self.addresses.pin();
        let unclaimed = Claimants::default();
        for (address, share) in shares {
            let _alone = self.changing_an_address.lock().unwrap_or_else(PoisonError::into_inner);
            let before = published.get(&address).unwrap_or(&unclaimed);
            let after = before.with(namespace, share);
            if after.withheld == Some(Withheld::TooManyNames) && before.withheld != after.withheld {
                warn!(%address, namespace, limit = MAX_NAMES, "refusing a PTR with too many names");
            }
            if after == unclaimed {
                published.remove(&address);
            } else if after != *before {
                published.insert(address, after);
            }
        }
        addresses
    }

    /// The maps free replaced values 32 at a time, so without this they would keep that many large
    /// ones for as long as no more writes came.
    pub fn free_replaced(&self) {
        self.views.guard().flush();
        self.addresses.guard().flush();
    }
}

impl Zone {
    #[inline]
    pub fn read(&self) -> Reader<'_> {
        Reader { maps: &self.published, views: OnceCell::new(), addresses: OnceCell::new() }
    }

    /// Says that a watch has been down or silent for so long that a missing name may exist by now.
    pub fn set_cut_off(&self, is_cut_off: bool) {
        self.published.is_cut_off.store(is_cut_off, Relaxed);
    }

    /// Says that stock CoreDNS may know better, and should answer every name. Returns the old value.
    pub fn set_handed_back(&self, is_handed_back: bool) -> bool {
        self.published.is_handed_back.swap(is_handed_back, Relaxed)
    }
}

/// One query's access to the zone. It keeps what it returns alive, and delays no writer.
pub struct Reader<'z> {
    maps: &'z Published,
    /// Each guard has a cost, and a query needs only one of the two, so they are made on first use.
    views: OnceCell<LocalGuard<'z>>,
    addresses: OnceCell<LocalGuard<'z>>,
}

impl Reader<'_> {
    /// `key` is the Service's and the namespace's label, in wire form.
    #[inline]
    pub fn service(&self, key: &[u8]) -> Option<&View> {
        self.maps.views.get(key, self.views.get_or_init(|| self.maps.views.guard()))
    }

    #[inline]
    pub fn pointers(&self, address: IpAddr) -> &[Pointer] {
        self.claimants(address).map_or(&[], Claimants::served)
    }

    pub fn withheld(&self, address: IpAddr) -> Option<Withheld> {
        self.claimants(address)?.withheld
    }

    /// The watched Pod that is likeliest to have the address.
    pub fn holder(&self, address: IpAddr) -> Option<&Key> {
        self.claimants(address)?.holder()
    }

    #[inline]
    fn claimants(&self, address: IpAddr) -> Option<&Claimants> {
        let guard = self.addresses.get_or_init(|| self.maps.addresses.guard());
        self.maps.addresses.get(&address, guard)
    }

    pub fn has_namespace(&self, namespace: &[u8]) -> bool {
        self.maps.namespaces.pin().contains(namespace)
    }

    pub fn is_cut_off(&self) -> bool {
        self.maps.is_cut_off.load(Relaxed)
    }

    #[inline]
    pub fn is_handed_back(&self) -> bool {
        self.maps.is_handed_back.load(Relaxed)
    }
}
