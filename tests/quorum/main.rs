//! A real etcd and kube-apiserver come up, or don't: `scripts/quorum`, which makes their hosts.

#[path = "../support/mod.rs"]
mod support;

mod apiserver;
mod certificates;
mod dns;
mod etcd;
mod host;
mod measure;
mod objects;
mod plane;
mod scenes;
