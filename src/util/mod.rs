//! Plumbing that knows nothing of DNS or Kubernetes.

pub mod intern;
pub mod logging;
pub mod report;
pub mod text;
pub mod yaml;
