//! Kubernetes objects, cut down to what answers need.

use std::borrow::Borrow;
use std::fmt;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use smallvec::SmallVec;

use crate::model::name::DomainName;
use crate::model::selector::Labels;
use crate::util::intern::Interner;

/// A shared list that falls out of use is freed only at a later sweep, so only short ones are worth it.
const LONGEST_SHARED: usize = 8;

/// An object's name and namespace. They are held as two wire labels, so the
/// bytes of a question find a Service without being copied.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<[u8]>);

impl Key {
    /// The longest name that Kubernetes allows. Longer parts are cut.
    pub const MAX_PART_LEN: usize = 253;

    pub fn new(namespace: &str, name: &str) -> Self {
        let bytes = [name, namespace].into_iter().flat_map(|part| {
            let part = &part[..part.floor_char_boundary(Self::MAX_PART_LEN)];
            std::iter::once(part.len() as u8).chain(part.bytes().map(|b| b.to_ascii_lowercase()))
        });
        Self(bytes.collect())
    }

    /// Moves it to memory that it shares with equal keys.
    pub fn share(&mut self) {
        static KEYS: Interner<[u8]> = Interner::new();
        self.0 = KEYS.share(self.0.clone());
    }

    pub fn wire(&self) -> &[u8] {
        &self.0
    }

    pub fn name(&self) -> &str {
        str::from_utf8(self.name_bytes()).unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        str::from_utf8(self.namespace_bytes()).unwrap_or_default()
    }

    /// Quicker than [`Self::name`], which checks that the bytes are UTF-8.
    pub fn name_bytes(&self) -> &[u8] {
        &self.0[1..=self.0[0].into()]
    }

    pub fn namespace_bytes(&self) -> &[u8] {
        &self.0[usize::from(self.0[0]) + 2..]
    }
}

impl Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace().escape_debug(), self.name().escape_debug())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize, serde::Serialize)]
pub enum Kind {
    Service,
    EndpointSlice,
    Pod,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId {
    pub kind: Kind,
    pub key: Key,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Service(Arc<Service>),
    Slice(Arc<Slice>),
    Pod(Arc<Pod>),
}

/// One object as it arrived: what of it can be used, and why the rest can't.
#[derive(Clone, Debug, PartialEq)]
pub struct Arrival {
    pub id: ObjectId,
    /// `resourceVersion` as a number, 0 if absent.
    pub version: u64,
    pub object: Option<Object>,
    pub problem: Option<Box<str>>,
}

impl Arrival {
    /// What stands for an object that is gone.
    pub fn empty(id: ObjectId) -> Self {
        Self { id, version: 0, object: None, problem: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub key: Key,
    pub version: u64,
    pub created: Option<Second>,
    pub kind: ServiceKind,
}

impl Service {
    pub fn unusable(key: Key, version: u64) -> Self {
        Self { key, version, created: None, kind: ServiceKind::Unusable }
    }

    /// `None` for an alias, and for a Service that can't be read.
    pub fn selection(&self) -> Option<&Selection> {
        match &self.kind {
            ServiceKind::Headless(selection) | ServiceKind::ClusterIp { selection, .. } => {
                Some(selection)
            }
            _ => None,
        }
    }

    pub fn is_headless(&self) -> bool {
        matches!(self.kind, ServiceKind::Headless(_))
    }
}

#[derive(Debug, PartialEq)]
pub enum ServiceKind {
    /// Addresses and ports are sorted.
    ClusterIp {
        addresses: SmallVec<[IpAddr; 1]>,
        ports: Arc<[Port]>,
        selection: Arc<Selection>,
    },
    Headless(Arc<Selection>),
    ExternalName(DomainName),
    /// It exists, but we can't tell its records, so we must not deny them.
    Unusable,
}

/// Which Pods a Service takes, and on which ports.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Selection {
    /// Empty selects no Pod.
    pub selector: Labels,
    pub publishes_not_ready: bool,
    pub has_ipv4: bool,
    pub has_ipv6: bool,
    pub ports: Box<[TargetPort]>,
}

/// A Service's port as its Pods offer it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TargetPort {
    pub port: Port,
    /// The container port that gives the number, instead of `port`.
    pub named: Option<CompactString>,
}

impl Selection {
    /// Every hosted control plane has the same Services, so a few selections serve them all.
    pub fn shared(self) -> Arc<Self> {
        static SELECTIONS: Interner<Selection> = Interner::new();
        let is_short = self.ports.len().max(self.selector.len()) <= LONGEST_SHARED;
        if is_short { SELECTIONS.share(self.into()) } else { self.into() }
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        !self.selector.is_empty() && self.selector.iter().all(|label| pod.labels.contains(label))
    }

    /// All that decides which addresses it lists, and whether as ready.
    pub fn criteria(&self) -> (Labels, [bool; 3]) {
        (self.selector.clone(), [self.publishes_not_ready, self.has_ipv4, self.has_ipv6])
    }

    pub fn takes_as_ready(&self, pod: &Pod) -> bool {
        self.publishes_not_ready || pod.is_serving()
    }

    pub fn has_family_of(&self, address: IpAddr) -> bool {
        if address.is_ipv4() { self.has_ipv4 } else { self.has_ipv6 }
    }

    /// A named port that the Pod lacks is left out, as the controller does.
    pub fn ports_of(&self, pod: &Pod) -> Arc<[Port]> {
        port_list(self.ports.iter().filter_map(|TargetPort { port, named }| {
            let Some(name) = named else { return Some(port.clone()) };
            let offered =
                pod.ports.iter().find(|p| p.name == name && p.protocol == port.protocol)?;
            Some(Port { number: offered.number, ..port.clone() })
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub fn srv_label(self) -> &'static str {
        match self {
            Self::Tcp => "_tcp",
            Self::Udp => "_udp",
            Self::Sctp => "_sctp",
        }
    }

    pub fn from_srv_label(label: &[u8]) -> Option<Self> {
        [Self::Tcp, Self::Udp, Self::Sctp].into_iter().find(|p| p.srv_label().as_bytes() == label)
    }
}

/// Sorts by number first, which is the order of SRV records.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    pub number: u16,
    pub protocol: Protocol,
    /// Empty if the port has no name.
    pub name: CompactString,
}

/// Sorts the ports, and shares the list with equal ones. Every hosted control plane has the same
/// Services, so a few lists serve them all.
pub fn port_list(ports: impl IntoIterator<Item = Port>) -> Arc<[Port]> {
    static LISTS: Interner<[Port]> = Interner::new();
    let list: Arc<[Port]> = sorted_set(ports);
    if list.len() <= LONGEST_SHARED { LISTS.share(list) } else { list }
}

#[derive(Debug, PartialEq)]
pub struct Slice {
    pub key: Key,
    pub service: Key,
    pub version: u64,
    pub created: Option<Second>,
    /// When backfill last wrote it, if it is the controller's and still holds what backfill wrote.
    pub corrected: Option<Second>,
    /// Its `managed-by` label.
    pub manager: CompactString,
    pub ports: Arc<[Port]>,
    pub endpoints: Box<[Endpoint]>,
    /// It has endpoints that we don't hold: FQDNs, or ones we couldn't read.
    pub incomplete: bool,
    /// It has the label that makes service proxies skip it.
    pub is_headless: bool,
    /// A finalizer holds it, so deleting it again would change nothing.
    pub is_being_deleted: bool,
}

impl Slice {
    /// The `managed-by` label of the EndpointSlice controller.
    pub const CONTROLLER: &str = "endpointslice-controller.k8s.io";

    /// The `managed-by` labels of HyperShift's self-registered slices: the current one, and then an
    /// older one.
    pub const SELF_REGISTERED_BY: [&str; 2] =
        ["etcd-self-register.hypershift.openshift.io", "control-plane-operator"];

    /// That of backfill's slices, and that of those which it writes with `--selectorless`.
    pub const BACKFILL: &str = "slicedns-backfill";
    pub const SELECTORLESS: &str = "slicedns-selectorless";

    /// The field manager of backfill's writes.
    pub const FIELD_MANAGER: &str = "slicedns";

    /// A `managed-by` label. The usual ones are long, and take no memory of their own.
    pub fn manager_named(label: &str) -> CompactString {
        let mut usual = [Self::CONTROLLER, Self::SELF_REGISTERED_BY[0]].into_iter();
        usual.find(|usual| *usual == label).map_or_else(|| label.into(), CompactString::const_new)
    }

    /// The Pods that its endpoints name.
    pub fn pods(&self) -> impl Iterator<Item = &(Key, Uid)> {
        self.endpoints.iter().filter_map(|endpoint| endpoint.pod.as_ref())
    }

    /// Whether the EndpointSlice controller wrote it.
    pub fn is_controllers(&self) -> bool {
        self.manager == Self::CONTROLLER
    }
}

/// One address of an endpoint.
#[derive(Debug, PartialEq)]
pub struct Endpoint {
    pub address: IpAddr,
    pub hostname: Option<CompactString>,
    pub ready: bool,
    /// The Pod that its `targetRef` names, if that has a UID.
    pub pod: Option<(Key, Uid)>,
}

/// One of Kubernetes's times, in four bytes, since every object has some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Second(NonZeroU32);

impl Second {
    /// `None` outside the years 1970 to 2106.
    pub fn new(since_epoch: i64) -> Option<Self> {
        NonZeroU32::new(since_epoch.try_into().ok()?).map(Self)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_second(self.0.get().into()).unwrap_or_default()
    }
}

/// A hash of an object's UID, which is only ever compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uid(u64);

impl Uid {
    pub fn new(text: &str) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one(text.to_ascii_lowercase()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub key: Key,
    pub version: u64,
    pub created: Option<Second>,
    /// When it last got its network, or became ready or unready. `None` while it terminates.
    pub changed: Option<Second>,
    pub uid: Option<Uid>,
    /// Its Node's name, hashed as a UID is.
    pub node: Option<Uid>,
    pub labels: Labels,
    /// The Service that `spec.subdomain` names, and `spec.hostname`, if it has both.
    pub member: Option<(Key, CompactString)>,
    pub addresses: SmallVec<[IpAddr; 1]>,
    /// Its named container ports.
    pub ports: Box<[Port]>,
    pub host_network: bool,
    pub ready: bool,
    pub terminating: bool,
    /// Its phase is Succeeded or Failed.
    pub finished: bool,
    /// Its grace period is over. If it then leaves a watch, it was deleted, not relabelled.
    pub past_grace: bool,
}

impl Pod {
    /// Its hostname, which counts only in the Service that its subdomain names.
    pub fn hostname_in(&self, service: &Key) -> Option<&CompactString> {
        self.member.as_ref().filter(|(subdomain, _)| subdomain == service).map(|(_, host)| host)
    }

    pub fn is_serving(&self) -> bool {
        self.ready && !self.terminating
    }

    /// The addresses that no other Pod can have while it lives.
    pub fn owned_addresses(&self) -> &[IpAddr] {
        if self.finished || self.host_network { &[] } else { &self.addresses }
    }
}

/// Sorts `items` and drops repeats, so that equal sets are equal values.
pub fn sorted_set<T: Ord, C: From<Vec<T>>>(items: impl IntoIterator<Item = T>) -> C {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort_unstable();
    items.dedup();
    items.into()
}
