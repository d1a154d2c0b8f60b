//! From the API server, or from files, to events for the zone.

pub mod cluster;
pub mod control;
pub mod decode;
pub mod feed;
pub mod files;
