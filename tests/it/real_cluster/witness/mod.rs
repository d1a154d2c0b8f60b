//! Slices and Pods as evidence, on a real API server. No controller or kubelet runs: each test
//! writes what they would, or leaves it stale.
//!
//! The rules have their cases in `src/tests/`, and late watches in its simulation. These tests are
//! for what depends on how the real server lists, watches and authorizes.

mod basics;
mod comparison;
mod late_controller;
mod scene;
mod status;
