//! The model's etcd: every write ever made, in order.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::objects::{Endpoint, Key, Member, Object, Pod};

/// A moment in the store's history: how many writes had been made.
pub type Position = usize;

pub struct Write {
    pub position: Position,
    pub at: Instant,
    pub key: Key,
    /// `None` for a deletion.
    pub object: Option<Object>,
}

#[derive(Default)]
pub struct Store(Vec<Write>);

impl Store {
    pub fn head(&self) -> Position {
        self.0.len()
    }

    pub fn write(&mut self, key: Key, object: Option<Object>) {
        self.0.push(Write { position: self.head() + 1, at: Instant::now(), key, object });
    }

    pub fn after(&self, position: Position) -> &[Write] {
        &self.0[position..]
    }

    pub fn get(&self, key: Key, at: Position) -> Option<&Object> {
        self.0[..at].iter().rfind(|write| write.key == key)?.object.as_ref()
    }

    /// The last write of each object that existed then.
    pub fn snapshot(&self, at: Position) -> impl Iterator<Item = &Write> {
        let last: BTreeMap<Key, &Write> = self.0[..at].iter().map(|w| (w.key, w)).collect();
        last.into_values().filter(|write| write.object.is_some())
    }

    pub fn pod(&self, member: Member, at: Position) -> Option<Pod> {
        match self.get(Key::Pod(member), at)? {
            Object::Pod(pod) => Some(*pod),
            _ => None,
        }
    }

    pub fn endpoint(&self, slice: Key, member: Member, at: Position) -> Option<Endpoint> {
        match self.get(slice, at)? {
            Object::Slice(endpoints) => endpoints.get(&member).copied(),
            _ => None,
        }
    }

    /// `from`, and then the position of each write of `key` up to `to`.
    pub fn changes(
        &self,
        key: Key,
        from: Position,
        to: Position,
    ) -> impl Iterator<Item = Position> {
        let writes = self.0[from..to].iter().filter(move |write| write.key == key);
        std::iter::once(from).chain(writes.map(|write| write.position))
    }
}
