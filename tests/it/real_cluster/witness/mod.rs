//! Slices and Pods as evidence, on a real API server. No controller or kubelet runs: each test
//! writes what they would, or leaves it stale.

mod basics;
mod comparison;
mod late_controller;
mod late_pods;
mod promise;
mod scene;
mod status;
