//! Cuts a JSON list into its items as the bytes arrive. The API server's cache
//! sends a list in one piece, which can be a hundred times what we keep of it.

use memchr::memchr2;

use super::api::Failure;
use super::envelope::Position;

/// Several times what etcd can store for one object.
pub const MAX_OBJECT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct ListItems {
    /// The list with its items left out.
    envelope: Vec<u8>,
    /// The start of an item that the last chunk didn't finish.
    partial: Vec<u8>,
    /// How many brackets are open: 1 in the list, 2 in its `items`, and 3 or more in an item.
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl ListItems {
    /// Calls `on_item` with each item that `chunk` completes. The items are found without reading
    /// any key, since a list's only top-level array is `items`.
    pub fn push(&mut self, chunk: &[u8], mut on_item: impl FnMut(&[u8])) -> Result<(), Failure> {
        let mut at = 0;
        // Where the current item, or the current piece of the envelope, begins in this chunk.
        let mut copy_from = 0;
        while at < chunk.len() {
            if self.in_string {
                at = self.skip_string(chunk, at);
                continue;
            }
            let byte = chunk[at];
            at += 1;
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    self.depth += 1;
                    if self.depth == 2 && byte == b'[' {
                        self.envelope.extend_from_slice(&chunk[copy_from..at]);
                        self.in_items = true;
                    } else if self.depth == 3 && self.in_items {
                        copy_from = at - 1;
                    }
                }
                b'}' | b']' => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.in_items && self.depth == 2 {
                        self.finish_item(&chunk[copy_from..at], &mut on_item);
                    } else if self.in_items && self.depth == 1 {
                        self.in_items = false;
                        copy_from = at - 1;
                    }
                }
                _ => {}
            }
        }
        if !self.in_items {
            self.envelope.extend_from_slice(&chunk[copy_from..]);
        } else if self.depth > 2 {
            self.partial.extend_from_slice(&chunk[copy_from..]);
        }
        check_size(self.envelope.len().max(self.partial.len()))
    }

    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    /// Call it after the last chunk.
    pub fn check_is_a_list(&self) -> Result<(), Failure> {
        Position::of_json_list(&self.envelope)?.version().map(drop)
    }

    /// Moves past the next quote, backslash or escaped byte of a string, and returns the new
    /// position.
    fn skip_string(&mut self, chunk: &[u8], at: usize) -> usize {
        if std::mem::take(&mut self.escaped) {
            return at + 1;
        }
        let Some(offset) = memchr2(b'"', b'\\', &chunk[at..]) else { return chunk.len() };
        self.escaped = chunk[at + offset] == b'\\';
        self.in_string = self.escaped;
        at + offset + 1
    }

    fn finish_item(&mut self, end: &[u8], on_item: &mut impl FnMut(&[u8])) {
        if self.partial.is_empty() {
            return on_item(end);
        }
        self.partial.extend_from_slice(end);
        on_item(&self.partial);
        self.partial.clear();
    }
}

pub fn check_size(len: usize) -> Result<(), Failure> {
    if len > MAX_OBJECT_BYTES {
        return Err(Failure::unreadable(format_args!(
            "an object is over {} MiB",
            MAX_OBJECT_BYTES >> 20
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_are_cut() {
        let items = [r#"{"a":"}\"]\\","b":[{},[]]}"#, "{}", r#"{"c":"[{"}"#];
        let list =
            format!(r#"{{"kind":"[L","items":[ {} ],"metadata":{{"x":[1]}}}}"#, items.join(" ,\n"));
        for size in 1..=list.len() {
            let mut splitter = ListItems::default();
            let mut found = Vec::new();
            for chunk in list.as_bytes().chunks(size) {
                splitter
                    .push(chunk, |item| found.push(String::from_utf8_lossy(item).into_owned()))
                    .unwrap();
            }
            assert_eq!(found, items, "chunks of {size}");
            assert_eq!(splitter.envelope(), br#"{"kind":"[L","items":[],"metadata":{"x":[1]}}"#);
        }
    }

    #[test]
    fn an_endless_item_is_refused() {
        let mut splitter = ListItems::default();
        splitter.push(br#"{"items":[{"a":""#, |_| {}).unwrap();
        let failure = splitter.push(&vec![b'x'; MAX_OBJECT_BYTES], |_| {}).unwrap_err();
        assert!(failure.cause.contains("over 16 MiB"));
    }
}
