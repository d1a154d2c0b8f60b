//! A status, as `/status` and `--output json` give it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ops::explain::WatchHealth;
use crate::ops::late::LateMemberRow;
use crate::ops::paths::Paths;

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Status {
    pub watches: Vec<WatchHealth>,
    #[serde(flatten)]
    pub paths: Paths,
    #[serde(flatten)]
    pub fleet: Fleet,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Fleet {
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
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Plane {
    pub namespace: String,
    /// Members for which the controller gives an address that it shouldn't.
    pub wrong: usize,
    /// Members that it lacks, or doesn't yet call ready.
    pub missing: usize,
    /// How many of either are behind a cluster IP, where only backfill can help.
    pub with_cluster_ip: usize,
    /// For how long this process has seen the oldest of either.
    pub age_seconds: Option<u64>,
    /// Since when the oldest of them has been so, of those whose Pods tell.
    pub since: Option<Timestamp>,
    /// When backfill last corrected one of its slices, if that was lately.
    pub corrected: Option<Timestamp>,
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
    /// Whether the controller is late with it, though backfill may have made up for that.
    pub fn is_late(&self) -> bool {
        self.wrong + self.missing > 0
            || self.corrected.is_some()
            || !self.backfill_slices.is_empty()
    }

    /// Whether each of its Services has an answer.
    pub fn is_served(&self) -> bool {
        self.no_ready_member.is_empty() && self.refused.is_empty()
    }
}
