//! The list and watch protocol: the frames that answer one request.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::link::{Fault, Link};
use super::objects::{Key, Object};
use super::request::Request;
use super::seen::Seen;
use super::store::{Position, Store, Write};

/// A server may give fewer items than the limit. This few make the model's lists take pages.
const LONGEST_PAGE: usize = 4;
pub const BOOKMARK_EVERY: Duration = Duration::from_secs(60);

pub struct Response {
    pub request: Request,
    began: Instant,
    /// What a list shows, or how far a watch has got.
    position: Position,
    bookmark_due: Instant,
    next: Next,
}

enum Next {
    Page {
        offset: usize,
    },
    /// A watch with no version starts with every object.
    InitialEvents,
    Event,
    Expired,
    Nothing,
}

pub fn status(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "status": "Failure", "code": code, "message": message})
}

fn event(kind: &str, object: Value) -> String {
    format!("{}\n", json!({"type": kind, "object": object}))
}

impl Response {
    pub fn new(request: Request, store: &Store, link: &Link) -> Self {
        let cached = link.cache.unwrap_or(store.head());
        let is_exact = request.get("resourceVersionMatch") == Some("Exact");
        let is_expired = |from: Position| {
            from < link.oldest_version
                || (link.admission == Some(Fault::ExpireProbes) && !request.is_long_watch())
        };
        let (position, next) = match (request.is_watch(), request.position()) {
            (true, None | Some(0)) => (store.head(), Next::InitialEvents),
            (true, Some(from)) if is_expired(from) => (from, Next::Expired),
            (true, Some(from)) => (from, Next::Event),
            (false, Some(exact)) if is_exact => (exact, Next::Page { offset: 0 }),
            (false, Some(oldest)) => (cached.max(oldest), Next::Page { offset: 0 }),
            (false, None) => match request.get("continue").and_then(|text| text.split_once('-')) {
                Some((position, offset)) => {
                    (position.parse().unwrap(), Next::Page { offset: offset.parse().unwrap() })
                }
                None => (store.head(), Next::Page { offset: 0 }),
            },
        };
        let began = Instant::now();
        Self { request, began, position, bookmark_due: began + BOOKMARK_EVERY, next }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.next, Next::Nothing)
    }

    pub fn expire(&mut self) {
        self.next = Next::Expired;
    }

    /// When the server sent the next frame, or will if nothing more is written.
    pub fn next_frame_at(&self, store: &Store, link: &Link) -> Instant {
        match self.next {
            Next::Event => match self.next_write(store, link) {
                Some(write) => write.at.max(self.began),
                None => self.end().min(self.bookmark_due),
            },
            _ => self.began,
        }
    }

    pub fn take_frame(&mut self, store: &Store, link: &Link, seen: &mut Seen) -> String {
        match std::mem::replace(&mut self.next, Next::Nothing) {
            Next::Page { offset } => self.page(store, seen, offset),
            Next::InitialEvents => {
                self.next = Next::Event;
                self.advance(seen, self.position);
                self.items(store).into_iter().map(|item| event("ADDED", item)).collect()
            }
            Next::Event => match self.next_write(store, link) {
                Some(write) => {
                    self.next = Next::Event;
                    self.advance(seen, write.position);
                    if let (Key::Pod(member), None) = (write.key, &write.object)
                        && self.request.is_long_watch()
                    {
                        seen.deleted
                            .extend(store.pod(member, write.position - 1).map(|pod| pod.uid));
                    }
                    self.event_of(store, write)
                }
                None => {
                    if self.bookmark_due < self.end() {
                        self.bookmark_due += BOOKMARK_EVERY;
                        self.next = Next::Event;
                    }
                    self.bookmark(store, link)
                }
            },
            Next::Expired => event("ERROR", status(410, "too old resource version")),
            Next::Nothing => String::new(),
        }
    }

    fn end(&self) -> Instant {
        self.began + self.request.timeout()
    }

    /// The writes to its resource that the server's cache has, and the watch has yet to pass.
    fn writes_ahead<'a>(&self, store: &'a Store, link: &Link) -> impl Iterator<Item = &'a Write> {
        let (end, resource) = (self.end(), self.request.resource);
        let cached = link.cache.unwrap_or(store.head());
        let writes = store.after(self.position).iter();
        let writes = writes.take_while(move |write| write.at < end && write.position <= cached);
        writes.filter(move |write| write.key.resource() == resource)
    }

    fn next_write<'a>(&self, store: &'a Store, link: &Link) -> Option<&'a Write> {
        self.writes_ahead(store, link).find(|write| self.request.selects(write.key))
    }

    fn advance(&mut self, seen: &mut Seen, position: Position) {
        self.position = position;
        seen.offer(self.request.resource, position);
        if self.request.is_long_watch() {
            seen.hold(self.request.resource, position);
        }
    }

    fn event_of(&self, store: &Store, write: &Write) -> String {
        let (kind, object) = match (store.get(write.key, write.position - 1), &write.object) {
            (None, Some(new)) => ("ADDED", new),
            (Some(_), Some(new)) => ("MODIFIED", new),
            (Some(old), None) => ("DELETED", old),
            (None, None) => unreachable!("only what exists is deleted"),
        };
        let mut json = object.json(write.key, &self.request.version(write.position));
        if matches!((object, &write.object), (Object::Pod(_), None)) {
            // A real server marks a Pod, and cuts its grace period to 0, before it removes it.
            json["metadata"]["deletionTimestamp"] = json!("2024-01-01T00:00:00Z");
            json["metadata"]["deletionGracePeriodSeconds"] = json!(0);
        }
        event(kind, json)
    }

    /// Like a real server with an old etcd, it sends none until its resource has had a write.
    fn bookmark(&self, store: &Store, link: &Link) -> String {
        let position = self.writes_ahead(store, link).last().map_or(self.position, |w| w.position);
        if Some(position) == self.request.position() {
            return String::new();
        }
        let metadata = json!({"resourceVersion": self.request.version(position)});
        event("BOOKMARK", json!({"kind": self.request.resource.kind(), "metadata": metadata}))
    }

    fn items(&self, store: &Store) -> Vec<Value> {
        let json = |write: &Write| {
            Some(write.object.as_ref()?.json(write.key, &self.request.version(write.position)))
        };
        let selected = store.snapshot(self.position).filter(|w| self.request.selects(w.key));
        selected.filter_map(json).collect()
    }

    fn page(&self, store: &Store, seen: &mut Seen, offset: usize) -> String {
        let items = self.items(store);
        let limit = self.request.number("limit").filter(|limit| *limit > 0);
        let end = limit.map_or(usize::MAX, |limit| {
            offset + if self.request.is_full_list() { LONGEST_PAGE } else { limit }
        });
        let mut metadata = json!({"resourceVersion": self.request.version(self.position)});
        if end < items.len() {
            metadata["continue"] = json!(format!("{}-{end}", self.position));
        } else if self.request.is_full_list() {
            seen.offer(self.request.resource, self.position);
            seen.last_question = Some(Instant::now());
        }
        let kind = format!("{}List", self.request.resource.kind());
        let items = &items[offset..end.min(items.len())];
        json!({"kind": kind, "metadata": metadata, "items": items}).to_string()
    }
}
