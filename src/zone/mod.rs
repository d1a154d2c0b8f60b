//! Keeps the objects, and works out from them what each name and address answers.
//!
//! ```text
//! events ─▶ store ─▶ index ─▶ claims ─▶ precedence ─┬─ view ────┬─▶ Zone ◀── queries,
//!             └─▶ evidence ──┘     (one writer)     └─ reverse ─┘            without a lock
//! ```
//!
//! A change rebuilds one Service and swaps its view in whole.

mod addresses;
mod census;
mod claims;
mod crowd;
pub mod evidence;
mod index;
mod inspect;
mod lag;
mod lookups;
mod namespaces;
mod offers;
pub mod precedence;
mod publisher;
mod reverse;
mod schedule;
mod source_map;
mod sources;
mod store;
mod unlabelled;
mod view;
mod writer;

use std::cell::OnceCell;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dashmap::DashMap;
use foldhash::fast::RandomState;
use papaya::{Guard, LocalGuard};

use crate::model::object::{Key, Pod};
use evidence::Evidence;
use source_map::SourceMap;

pub use census::Census;
pub use claims::{Rules, settled};
pub use crowd::MAX_CLAIMS;
pub use lag::{Lag, LateMember, LateMembers};
pub use offers::{MAX_PORTS, PortPositions};
pub use reverse::Pointer;
pub use sources::{MAX_SERVICE_SIZE, Sources};
pub use view::{Members, View};
pub use writer::Writer;

type ReadMap<K, V> = papaya::HashMap<K, V, RandomState>;

/// What the writer publishes. Queries read only the first four fields, which take no lock.
#[derive(Default)]
pub struct Zone {
    /// Each Service's records.
    views: ReadMap<Key, View>,
    /// The reverse index.
    addresses: ReadMap<IpAddr, reverse::Claimants>,
    /// How many Services each namespace has.
    namespaces: ReadMap<Box<[u8]>, usize>,
    /// See [`Self::set_behind`].
    behind: AtomicBool,
    sources: SourceMap,
    evidence: Mutex<Evidence>,
    /// The live Pods at each address. There are several while one hands it to the next.
    holders: DashMap<IpAddr, Vec<Arc<Pod>>, RandomState>,
    census: Mutex<Census>,
    lag: Mutex<Lag>,
}

impl Zone {
    #[inline]
    pub fn read(&self) -> Reader<'_> {
        Reader { zone: self, views: OnceCell::new(), addresses: OnceCell::new() }
    }

    pub fn census(&self) -> Census {
        *self.census.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the writer may have an entry of `sources` or `holders` locked while it calls this. Any
    /// other thread could deadlock with the writer, which locks those entries too.
    pub fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The writer waits while this is locked, so take what you need and let go.
    pub fn lag(&self) -> MutexGuard<'_, Lag> {
        self.lag.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The map frees replaced values 32 at a time, so without this it would keep that many large
    /// ones for as long as no more writes came.
    fn free_old_views(&self) {
        self.views.guard().flush();
    }

    /// Says that a watch is so far behind that a missing name may exist by now.
    pub fn set_behind(&self, behind: bool) {
        self.behind.store(behind, Relaxed);
    }
}

/// One query's access to the zone. It keeps what it returns alive, and delays no writer.
pub struct Reader<'z> {
    zone: &'z Zone,
    /// Each guard has a cost, and a query needs only one of the two, so they are made on first use.
    views: OnceCell<LocalGuard<'z>>,
    addresses: OnceCell<LocalGuard<'z>>,
}

impl Reader<'_> {
    /// `key` is the Service's and the namespace's label, in wire form.
    #[inline]
    pub fn service(&self, key: &[u8]) -> Option<&View> {
        self.zone.views.get(key, self.views.get_or_init(|| self.zone.views.guard()))
    }

    #[inline]
    pub fn pointers(&self, address: IpAddr) -> &[Pointer] {
        self.claimants(address).map_or(&[], |c| c.winners())
    }

    /// Whether so many names claim an address that we can't say that it has no PTR.
    pub fn is_crowded(&self, address: IpAddr) -> bool {
        self.claimants(address).is_some_and(|claimants| claimants.is_crowded)
    }

    #[inline]
    fn claimants(&self, address: IpAddr) -> Option<&reverse::Claimants> {
        let guard = self.addresses.get_or_init(|| self.zone.addresses.guard());
        self.zone.addresses.get(&address, guard)
    }

    pub fn has_namespace(&self, namespace: &[u8]) -> bool {
        self.zone.namespaces.pin().contains_key(namespace)
    }

    pub fn is_behind(&self) -> bool {
        self.zone.behind.load(Relaxed)
    }
}
