//! Driving the cluster that `scripts/node` starts.
//!
//! A controller and a plane end when they are dropped. The chart and the wiring stay for the next
//! test, since they take longest to set up.

// Each binary that includes this uses only a part of it.
#![allow(dead_code)]

pub mod cluster_dns;
pub mod controller;
pub mod manual;
pub mod plane;
pub mod shell;
