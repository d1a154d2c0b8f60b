//! slicedns on a real node, with the chart, a kubelet, kube-proxy and etcd in Pods.
//!
//! The tests share the cluster that `scripts/node` starts, so they run one at a time.

#[path = "../support/mod.rs"]
mod support;

mod first_day;
mod harness;
mod operations;
mod planes;
mod routing;
