//! Faults of the API server, and of the network on the way to it.
//!
//! These tests mostly wait for slicedns's own timers, so those that can share one cluster.

mod credentials;
mod fixture;
mod hand_back;
mod kubeconfigs;
mod outage;
mod overload;
mod queueing;
mod relist;
mod silence;
mod staleness;
mod startup;
mod unusable;
