//! Makes one sequence of events out of several watch responses that overlap.
//!
//! Each response starts at a version that the feed has reached, and leaves nothing out. So an
//! event above the feed's version is the next one, whichever response brings it, and any other
//! has been seen.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::Failure;
use super::position::Position;
use crate::ingest::decode::Item;
use crate::ingest::feed::Fault;
use crate::model::event::Event;
use crate::model::object::Kind;

pub struct Merge {
    kind: Kind,
    /// The feed has every change up to here.
    pub version: u64,
    /// The version of the newest event. Unlike a bookmark, it is due on every response.
    pub last_event: u64,
}

/// How far one response has come.
#[derive(Default)]
pub struct Cursor {
    pub version: u64,
    pub events: usize,
    pub has_bookmark: bool,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Merge {
    pub fn new(kind: Kind, version: u64) -> Self {
        Self { kind, version, last_event: version }
    }

    /// For a response that starts where the feed is.
    pub fn cursor(&self) -> Cursor {
        Cursor { version: self.version, ..Cursor::default() }
    }

    /// Adds to `news` the events that the feed lacks. Those before an error count too.
    pub fn read<T: Item>(
        &mut self,
        cursor: &mut Cursor,
        lines: &[u8],
        news: &mut Vec<Event<T>>,
    ) -> Result<(), Failure> {
        for line in lines.split(|&byte| byte == b'\n') {
            if !line.trim_ascii().is_empty() {
                news.extend(self.read_line(cursor, line)?);
                self.version = self.version.max(cursor.version);
            }
        }
        Ok(())
    }

    fn read_line<T: Item>(
        &mut self,
        cursor: &mut Cursor,
        line: &[u8],
    ) -> Result<Option<Event<T>>, Failure> {
        let line: Line<'_> = serde_json::from_slice(line).map_err(Failure::unreadable)?;
        let json = line.object.get().as_bytes();
        let event = match line.r#type {
            "ADDED" | "MODIFIED" => Event::Apply,
            "DELETED" => Event::Delete,
            "BOOKMARK" => return cursor.pass_bookmark(Position::of(json)?.version).map(|()| None),
            "ERROR" => return Err(Failure::from_status(500, json)),
            other => return Err(Failure::unreadable(format_args!("unknown event type '{other}'"))),
        };
        let arrival = T::decode(self.kind, json);
        cursor.version = match arrival.version() {
            // An object that can't be decoded still has its place in the order.
            0 => Position::of(json)?.version,
            version => version,
        };
        cursor.events += 1;
        if cursor.version <= self.version {
            return Ok(None);
        }
        self.last_event = cursor.version;
        Ok(Some(event(arrival)))
    }
}

impl Cursor {
    fn pass_bookmark(&mut self, version: u64) -> Result<(), Failure> {
        if version < self.version {
            let cause = format!("the server went back from version {} to {version}", self.version);
            return Err(Failure::new(Fault::Expired, cause));
        }
        self.version = version;
        self.has_bookmark = true;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The versions of the events that these lines add to the feed.
    fn read(merge: &mut Merge, cursor: &mut Cursor, lines: &[(&str, u64)]) -> Vec<u64> {
        let mut text = String::new();
        for (kind, version) in lines {
            let version = version.to_string();
            let metadata = json!({ "namespace": "ns", "name": "db", "resourceVersion": version });
            text += &format!("{}\n", json!({ "type": kind, "object": { "metadata": metadata } }));
        }
        let mut news = Vec::new();
        merge.read(cursor, text.as_bytes(), &mut news).unwrap();
        let version = |event: &Event| match event {
            Event::Apply(arrival) | Event::Delete(arrival) => arrival.version,
            other => panic!("{other:?}"),
        };
        news.iter().map(version).collect()
    }

    #[test]
    fn overlapping_responses_give_each_event_once_and_in_order() {
        let mut merge = Merge::new(Kind::Service, 10);
        let mut slow = merge.cursor();
        let mut fast = merge.cursor();
        assert_eq!(read(&mut merge, &mut slow, &[("ADDED", 11)]), [11]);
        let lines = [("ADDED", 11), ("MODIFIED", 12), ("DELETED", 14), ("BOOKMARK", 20)];
        assert_eq!(read(&mut merge, &mut fast, &lines), [12, 14]);
        let lines = [("MODIFIED", 12), ("BOOKMARK", 13), ("DELETED", 14), ("ADDED", 21)];
        assert_eq!(read(&mut merge, &mut slow, &lines), [21]);
        assert_eq!(merge.version, 21);
    }
}
