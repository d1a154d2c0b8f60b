//! Keeps the objects, and works out from them what each name and address answers.
//!
//! ```text
//! events ─▶ plane ─▶ judge ─▶ claims ─▶ precedence ─▶ answers ─▶ published ◀── queries,
//! reads ────┘          (one writer, a namespace at a time)                     without a lock
//! ```
//!
//! Nothing but a PTR crosses a namespace's border. So a change rebuilds its own namespace whole,
//! and only [`reverse`] looks at several.

mod account;
mod answers;
mod claims;
mod inspect;
mod judge;
mod offers;
mod plane;
mod precedence;
mod published;
mod reverse;
mod turns;
mod view;
mod writer;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use dashmap::DashMap;
use foldhash::fast::RandomState;

use crate::model::object::Slice;
use crate::model::scope::Scope;

pub use account::{Census, LateMember};
pub use claims::Sources;
pub use judge::{Flaw, Verdict, why_not_ready};
pub use offers::{MAX_PORTS, PortPositions};
pub use plane::{HeldSlice, Plane};
pub use precedence::{Claim, Origin, Outcome, Source};
pub use published::Reader;
pub use reverse::{MAX_NAMES, Pointer, Withheld};
pub use view::{Members, View};
pub use writer::Writer;

/// A namespace's name.
pub type Namespace = Arc<str>;

#[derive(Default)]
pub struct Zone {
    /// The only store of objects. It has locks, so queries never touch it.
    planes: DashMap<Namespace, Box<Plane>, RandomState>,
    published: published::Published,
    /// How often an object has arrived with a problem that it didn't have before.
    skipped: AtomicU64,
}

/// The settings that bear on answers.
#[derive(Clone, Debug)]
pub struct Rules {
    /// Whether queries are answered. If not, the zone is kept only for its verdicts.
    pub publishes: bool,
    pub scope: Scope,
    /// The `managed-by` labels that make a slice its Pod's own.
    pub self_registered_by: Vec<String>,
}

impl Rules {
    pub fn is_self_registered(&self, slice: &Slice) -> bool {
        self.self_registered_by.iter().any(|value| *value == slice.manager)
    }
}
