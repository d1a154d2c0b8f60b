//! Tests against a real kube-apiserver, etcd and CoreDNS.

mod api_server;
mod backfill;
mod captured;
mod check;
mod compare;
mod controller;
mod deploy;
mod differential;
mod formats;
mod register;
mod service_filter;
mod stand_in;
mod stub_zone;
mod tenants;
mod verify;
mod wiring;
mod wiring_cluster;
mod wiring_corefile;
mod witness;
