//! Plumbing that knows nothing of DNS or Kubernetes.

pub mod health;
pub mod histogram;
pub mod intern;
pub mod logging;
pub mod report;
pub mod text;
pub mod yaml;
