//! Which members of a headless Service offer which of its ports.
//!
//! Members usually all have the same ports, and then only those are kept. Otherwise each port has
//! a bit for each member, so that an SRV query skips the members without its port 64 at a time.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::precedence::Claim;
use crate::model::object::{Port, port_list};

/// Past this many ports, a Service's SRV records are refused, so that the forwarder asks elsewhere.
pub const MAX_PORTS: usize = 1000;
const HOSTS_PER_WORD: usize = u64::BITS as usize;

/// Positions in a Service's sorted ports.
pub type PortPositions = SmallVec<[usize; 8]>;

#[derive(PartialEq)]
pub struct Offers {
    /// The ports that any member has, sorted.
    pub ports: Arc<[Port]>,
    /// A row of bits for each port. Empty if every host has every port.
    rows: Box<[u64]>,
}

/// A port list's address in memory. Comparing that is quicker than comparing the ports.
type ListId = *const Port;

impl Offers {
    /// `hosts` has the served claims of each host. `None` if they have over [`MAX_PORTS`] ports.
    pub(super) fn new(hosts: &[&[&Claim<'_>]]) -> Option<Self> {
        let mut lists: Vec<&Arc<[Port]>> =
            hosts.iter().copied().flatten().map(|claim| &claim.ports).collect();
        lists.sort_unstable_by_key(|list| list.as_ptr());
        lists.dedup_by_key(|list| list.as_ptr());
        if lists.iter().any(|list| list.len() > MAX_PORTS) {
            return None;
        }
        if lists.iter().all(|list| *list == lists[0]) {
            let ports = lists.first().map(|list| Arc::clone(list)).unwrap_or_default();
            return Some(Self { ports, rows: Box::default() });
        }
        let ports = union(&lists)?;
        let rows = rows_of(hosts, &lists, &ports);
        Some(Self { ports, rows })
    }

    /// The positions, among `host_count` sorted hosts, of those that have any of `ports`.
    pub fn hosts_with(
        &self,
        ports: PortPositions,
        host_count: usize,
    ) -> impl Iterator<Item = usize> + use<'_> {
        let row_len = host_count.div_ceil(HOSTS_PER_WORD);
        let word_of = move |port: usize, column: usize| {
            if self.rows.is_empty() { u64::MAX } else { self.rows[port * row_len + column] }
        };
        let hosts = (0..row_len).flat_map(move |column| {
            let word = ports.iter().fold(0, |word, &port| word | word_of(port, column));
            set_bits(word).map(move |bit| column * HOSTS_PER_WORD + bit)
        });
        hosts.take_while(move |&host| host < host_count)
    }
}

/// `None` if it has over [`MAX_PORTS`] ports.
fn union(lists: &[&Arc<[Port]>]) -> Option<Arc<[Port]>> {
    let mut ports = HashSet::default();
    for list in lists {
        ports.extend(list.iter());
        if ports.len() > MAX_PORTS {
            return None;
        }
    }
    Some(port_list(ports.into_iter().cloned()))
}

/// For each of `ports`, a row with a bit for each host, which is set if the host has the port.
fn rows_of(hosts: &[&[&Claim<'_>]], lists: &[&Arc<[Port]>], ports: &[Port]) -> Box<[u64]> {
    let positions_of = |list: &[Port]| -> PortPositions {
        list.iter().filter_map(|port| ports.binary_search(port).ok()).collect()
    };
    let positions: HashMap<ListId, PortPositions> =
        lists.iter().map(|list| (list.as_ptr(), positions_of(list))).collect();

    let row_len = hosts.len().div_ceil(HOSTS_PER_WORD);
    let mut rows = vec![0; ports.len() * row_len];
    // Neighbouring hosts mostly share a list, whose ports are then gone through once for them all.
    let mut hosts_by_list: HashMap<ListId, u64> = HashMap::default();
    for (column, hosts) in hosts.chunks(HOSTS_PER_WORD).enumerate() {
        for (bit, claims) in hosts.iter().enumerate() {
            for claim in *claims {
                *hosts_by_list.entry(claim.ports.as_ptr()).or_default() |= 1 << bit;
            }
        }
        for (list, word) in hosts_by_list.drain() {
            for port in &positions[&list] {
                rows[port * row_len + column] |= word;
            }
        }
    }
    rows.into()
}

/// The positions of the bits that are set, the lowest first.
fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then_some(word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(lowest)
    })
}
