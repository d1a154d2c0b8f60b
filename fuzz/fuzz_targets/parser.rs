//! Our query parser gives the same result as hickory-proto.

#![no_main]

libfuzzer_sys::fuzz_target!(|packet: &[u8]| slicedns::testing::assert_parsers_agree(packet));
