//! The list and watch protocol: the frames that answer one request.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::link::Link;
use super::objects::{Key, Object};
use super::request::Request;
use super::seen::{Read, Seen};
use super::store::{Position, Store, Write};

/// A server may give fewer items than the limit. This few make the model's lists take pages.
const LONGEST_PAGE: usize = 4;

pub struct Response {
    pub request: Request,
    began: Instant,
    /// What a list shows, or how far a watch has got.
    position: Position,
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
        let (position, next) = match (request.is_watch(), request.position()) {
            (true, None | Some(0)) => (store.head(), Next::InitialEvents),
            (true, Some(from)) if from < link.oldest_version => (from, Next::Expired),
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
        Self { request, began: Instant::now(), position, next }
    }

    pub fn is_over(&self) -> bool {
        matches!(self.next, Next::Nothing)
    }

    pub fn expire(&mut self) {
        self.next = Next::Expired;
    }

    /// When the server sent the next frame, or will if nothing more is written.
    pub fn next_frame_at(&self, store: &Store) -> Instant {
        match self.next {
            Next::Event => self.next_write(store).map_or(self.end(), |w| w.at.max(self.began)),
            _ => self.began,
        }
    }

    pub fn take_frame(&mut self, store: &Store, seen: &mut Seen) -> String {
        match std::mem::replace(&mut self.next, Next::Nothing) {
            Next::Page { offset } => self.page(store, seen, offset),
            Next::InitialEvents => {
                self.next = Next::Event;
                self.advance(store, seen, self.position);
                self.items(store).into_iter().map(|item| event("ADDED", item)).collect()
            }
            Next::Event => match self.next_write(store) {
                Some(write) => {
                    self.next = Next::Event;
                    self.advance(store, seen, write.position);
                    if let (Key::Pod(member), None) = (write.key, &write.object)
                        && self.request.is_long_watch()
                    {
                        seen.ended.extend(store.pod(member, write.position - 1).map(|pod| pod.uid));
                    }
                    self.event_of(store, write)
                }
                None => self.last_bookmark(store),
            },
            Next::Expired => event("ERROR", status(410, "too old resource version")),
            Next::Nothing => String::new(),
        }
    }

    fn end(&self) -> Instant {
        self.began + self.request.timeout()
    }

    fn writes_before_end<'a>(&self, store: &'a Store) -> impl Iterator<Item = &'a Write> {
        let end = self.end();
        store.after(self.position).iter().take_while(move |write| write.at < end)
    }

    fn next_write<'a>(&self, store: &'a Store) -> Option<&'a Write> {
        self.writes_before_end(store).find(|write| self.request.selects(write.key))
    }

    fn advance(&mut self, store: &Store, seen: &mut Seen, position: Position) {
        self.position = position;
        seen.offer(self.request.resource, position);
        if self.request.is_long_watch() {
            seen.hold(store, self.request.resource, position);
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

    fn last_bookmark(&self, store: &Store) -> String {
        if self.request.get("allowWatchBookmarks") != Some("true") {
            return String::new();
        }
        let position = self.position + self.writes_before_end(store).count();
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
        let end = limit.map_or(usize::MAX, |limit| offset + limit.min(LONGEST_PAGE));
        let mut metadata = json!({"resourceVersion": self.request.version(self.position)});
        if end < items.len() {
            metadata["continue"] = json!(format!("{}-{end}", self.position));
        } else if let Some(member) = self.request.read_of() {
            let read = Read { began: self.began, position: self.position };
            seen.reads.entry(member).or_default().push(read);
        } else if self.request.namespace.is_none() {
            seen.offer(self.request.resource, self.position);
        }
        let kind = format!("{}List", self.request.resource.kind());
        let items = &items[offset..end.min(items.len())];
        json!({"kind": kind, "metadata": metadata, "items": items}).to_string()
    }
}
