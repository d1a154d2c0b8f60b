//! A list from the API server reads the same wherever it is cut into chunks.

#![no_main]

use serde_json::value::RawValue;
use slicedns::testing::{read_list, split_list};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    split_in_many_ways(bytes);
    read_as_protobuf(bytes);
    if let Some(expected) = array_of_objects(bytes) {
        let array = bytes.trim_ascii();
        let (items, envelope) = split_in_many_ways(&list(array, array));
        assert_eq!(items, expected);
        assert_eq!(envelope, list(array, b"[]"));
    }
});

/// Panics if the place of the cuts changes the result.
fn split_in_many_ways(bytes: &[u8]) -> (Vec<Vec<u8>>, Vec<u8>) {
    let whole = split_list([bytes]);
    for size in [1, 2, 3, 7, 64] {
        assert_eq!(split_list(bytes.chunks(size)), whole, "chunks of {size}");
    }
    // Uneven chunks, some of them empty, whose sizes the fuzzer steers through the bytes.
    let mut rest = bytes;
    let mut uneven = Vec::new();
    for byte in bytes {
        let (chunk, after) = rest.split_at(rest.len().min(usize::from(byte % 16)));
        uneven.push(chunk);
        rest = after;
    }
    uneven.push(rest);
    assert_eq!(split_list(uneven), whole, "uneven chunks");
    whole.expect("an input far below the size limit")
}

/// Wraps `bytes` as the one item of a list, so that they reach each kind's decoder.
fn read_as_protobuf(bytes: &[u8]) {
    let field = |number: u8, value: &[u8]| {
        let len = [0, 7, 14].map(|shift| (value.len() >> shift) as u8 & 0x7f);
        [&[number << 3 | 2, len[0] | 0x80, len[1] | 0x80, len[2]], value].concat()
    };
    let list = [field(1, &field(2, b"7")), field(2, bytes)].concat();
    for body in [field(2, &list), bytes.to_vec()] {
        let reply = [b"k8s\0", &body[..]].concat();
        for kind in ["Service", "EndpointSlice", "Pod"] {
            assert_eq!(read_list(kind, true, reply.chunks(3)), read_list(kind, true, [&reply[..]]));
        }
    }
}

/// The text of each object, as serde_json finds it.
fn array_of_objects(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let values: Vec<&RawValue> = serde_json::from_slice(bytes).ok()?;
    let texts = values.into_iter().map(|value| value.get().as_bytes());
    texts.map(|text| text.starts_with(b"{").then_some(text)).collect()
}

/// A list with `decoy` before and after its items, where no item may be taken from.
fn list(decoy: &[u8], items: &[u8]) -> Vec<u8> {
    let parts: [&[u8]; 7] =
        [br#"{"a":{"items":"#, decoy, br#"},"items":"#, items, br#","z":{"items":"#, decoy, b"}}"];
    parts.concat()
}
