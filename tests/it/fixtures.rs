//! Object files and log destinations that several modules use.

use std::fs;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::objects::{Service, Slice};

pub const WEB: &str = "web.default.svc.cluster.local A";
/// Has 1,000 addresses, which take 16 kB.
pub const BIG: &str = "big.shop.svc.cluster.local A";

pub fn web_yaml(address: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Service\nmetadata:\n  name: web\nspec:\n  clusterIP: {address}\n"
    )
}

pub fn web_answer(address: &str) -> String {
    format!("web.default.svc.cluster.local. 5 IN A {address}")
}

pub fn big_json() -> String {
    let slice = (0..1000).fold(Slice::controller("shop", "big", "abc"), |slice, n| {
        slice.address(&format!("10.0.{}.{}", n / 250, n % 250))
    });
    list([Service::headless("shop", "big").into(), slice.into()])
}

pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    json!({ "apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items) }).to_string()
}

/// Replaces a file in one step, so that the server can't see half of it.
pub fn save(dir: &Path, name: &str, content: &(impl AsRef<[u8]> + ?Sized)) -> PathBuf {
    let draft = dir.join(".draft");
    let path = dir.join(name);
    fs::write(&draft, content).unwrap();
    fs::rename(&draft, &path).unwrap();
    path
}

/// A stream on which every write blocks, and its reading end, which must be kept.
pub fn full_stream() -> (Stdio, UnixStream) {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(b"\n").is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (OwnedFd::from(writer).into(), reader)
}
