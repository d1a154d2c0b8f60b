//! Plumbing that knows nothing of DNS or Kubernetes.

pub mod logging;
pub mod report;
pub mod text;
pub mod yaml;
