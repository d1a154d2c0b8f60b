//! What a write of a slice does to a history.

use std::net::IpAddr;

use foldhash::HashSet;

use super::{History, Presence, Withdrawal};
use crate::zone::evidence::Standing;
use crate::zone::evidence::statement::{Listing, Rewrite, SliceWrite, Statement, StatementId};

/// How often a Pod may move while its status still shows none of it.
const MAX_EARLIER_ADDRESSES: usize = 4;
/// Each change to a Pod judges every endpoint that names it, so their number is bounded.
const MAX_STATEMENTS: usize = 256;
/// Other namespaces' slices get only part of that room, so that they can't use up the Pod's own.
const MAX_STATEMENTS_FOR_OTHER_NAMESPACES: usize = 64;

/// Some endpoints were not stored, and so will stand unjudged.
pub struct NoRoom;

impl History {
    /// Replaces what one slice says of this Pod.
    pub fn restate(&mut self, rewrite: Rewrite, write: SliceWrite) -> Result<(), NoRoom> {
        let Rewrite { before, after } = rewrite;
        let kept: HashSet<&StatementId> = after.iter().map(|listing| &listing.id).collect();
        let dropped: Vec<(StatementId, Statement)> = (before.iter())
            .filter(|id| !kept.contains(id))
            .filter_map(|id| self.statements.remove_entry(id))
            .collect();
        if after.is_empty() {
            self.note_withdrawal(dropped, write);
            return Ok(());
        }
        let room =
            if write.same_namespace { MAX_STATEMENTS } else { MAX_STATEMENTS_FOR_OTHER_NAMESPACES };
        let mut result = Ok(());
        for Listing { id, ready } in after {
            if let Some(statement) = self.statements.get_mut(&id) {
                statement.last_write = write;
                statement.readiness.slice_says(ready, write.at);
                continue;
            }
            if self.statements.len() >= room {
                result = Err(NoRoom);
                continue;
            }
            self.add_statement(id, Statement::new(write, ready), dropped.first());
        }
        result
    }

    /// `replaced` is an endpoint for this Pod that the same write took out of the slice.
    fn add_statement(
        &mut self,
        id: StatementId,
        mut statement: Statement,
        replaced: Option<&(StatementId, Statement)>,
    ) {
        // An endpoint that is back, perhaps in another slice, was not news of the Pod's end.
        self.withdrawal.take_if(|withdrawal| {
            let of = &withdrawal.of;
            of.service == id.service && of.uid == id.uid && of.address == id.address
        });
        self.reconsider();
        statement.pod_is_as_new = match self.presence {
            // A read has found this very Pod outside the selector, so another would tell no more.
            Presence::NotWatched(uid) => uid == Some(id.uid),
            // We saw this very Pod, and a list has missed it since.
            Presence::Unlisted => self.last_uid == Some(id.uid),
            _ => false,
        };
        if statement.last_write.self_registered {
            statement.set_earlier_addresses(self.addresses_before(&id, replaced));
        }
        self.statements.insert(id, statement);
    }

    /// A slice has stopped naming the Pod. If it is of the Pod's namespace and we believed its
    /// endpoint, that may be the first sign of the Pod's deletion, so the Pod must be read.
    fn note_withdrawal(&mut self, dropped: Vec<(StatementId, Statement)>, write: SliceWrite) {
        let casts_doubt = |statement: &Statement| match statement.standing {
            Standing::Agrees | Standing::Ahead | Standing::BeforeStatus => write.same_namespace,
            Standing::Unjudged | Standing::Disproved(_) => false,
        };
        let Some((id, statement)) = dropped.into_iter().find(|(_, s)| casts_doubt(s)) else {
            return;
        };
        // A Pod's own slice only repeats the Pod, which must answer without a gap when it goes.
        let was_only_a_repeat = write.self_registered && statement.standing == Standing::Agrees;
        let was_silenced = self.withdrawal.as_ref().is_some_and(|earlier| earlier.silences_pod);
        self.withdrawal = Some(Box::new(Withdrawal {
            of: id,
            at: write.at,
            silences_pod: was_silenced || !was_only_a_repeat,
        }));
    }

    /// Where the Pod was before it wrote `id`: as its status says, and as the same slice said.
    fn addresses_before(
        &mut self,
        id: &StatementId,
        replaced: Option<&(StatementId, Statement)>,
    ) -> Vec<IpAddr> {
        let pod = self.pod().filter(|pod| pod.uid == Some(id.uid));
        let mut addresses = Vec::from_iter(pod.and_then(|pod| pod.address_like(id.address)));
        if let Some((old_id, old)) = replaced.filter(|(old_id, _)| old_id.uid == id.uid) {
            if addresses.contains(&old_id.address) {
                // The slice agreed with the status until this write, so the Pod has really moved.
                // That holds even if it has gone back to an address that we saw it leave.
                self.past.revive(id.uid, &[id.address]);
            }
            addresses.push(old_id.address);
            addresses.extend(old.earlier_addresses());
        }
        addresses.truncate(MAX_EARLIER_ADDRESSES);
        addresses
    }
}
