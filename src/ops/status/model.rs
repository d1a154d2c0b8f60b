//! A status, as `/status` and `--output json` give it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::ops::explain::WatchHealth;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Status {
    pub watches: Vec<WatchHealth>,
    /// Members that differ from the controller's slices while a watch of ours is late, so that
    /// the controller may not be to blame.
    pub unjudged_members: usize,
    /// Planes whose only trouble is such members. They are neither healthy nor listed.
    pub unjudged_planes: usize,
    pub healthy_planes: usize,
    /// The planes that need attention, the worst first.
    pub planes: Vec<Plane>,
}

/// A namespace with a Service that we serve.
#[derive(Debug, Deserialize, Serialize)]
pub struct Plane {
    pub namespace: String,
    /// Members for which the controller gives an address that it shouldn't.
    pub wrong: usize,
    /// Members that it lacks, or doesn't yet call ready.
    pub missing: usize,
    /// For how long this process has seen the oldest of either.
    pub age_seconds: Option<u64>,
    /// The names of the headless Services that have no ready member.
    pub no_ready_member: Vec<String>,
    /// Services whose names we leave to stock CoreDNS, since we can't tell their members.
    pub refused: Vec<String>,
    /// Own slices that name no UID, and so win unchecked, though the live Pod has another address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unchecked_slices: Vec<String>,
    /// Slices that backfill keeps beside the controller's, which outlive a Pod's readiness if it stops.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backfill_slices: Vec<String>,
    /// The oldest few of the wrong and the missing, and only for the worst planes.
    pub members: Vec<LateMemberRow>,
}

impl Plane {
    /// Whether each of its Services has an answer.
    pub fn is_served(&self) -> bool {
        self.no_ready_member.is_empty() && self.refused.is_empty()
    }
}

/// A member that the controller has wrong or lacks: the address that it gives, and the one that we
/// do.
#[derive(Debug, Deserialize, Serialize)]
pub struct LateMemberRow {
    /// `HOST.SERVICE`.
    pub name: String,
    pub controller: Option<IpAddr>,
    pub served: Option<IpAddr>,
    pub age_seconds: u64,
}
