//! Granting a role, and asking the API server what a user may do.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::wait;

impl Cluster {
    /// Gives `subject` the ClusterRole `role`, by a binding called `name`.
    pub fn bind_cluster_role(&self, name: &str, role: &str, subject: Value) {
        self.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": { "name": name },
            "roleRef": { "kind": "ClusterRole", "name": role },
            "subjects": [subject],
        }));
    }

    /// `request` is a review's `resourceAttributes`, such as a verb and a resource.
    pub fn allows(&self, user: &str, request: &Value) -> bool {
        let review = self.create(json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": { "user": user, "resourceAttributes": request },
        }));
        review["status"]["allowed"] == true
    }

    /// A new binding takes a moment to reach the API server's authorizer.
    #[track_caller]
    pub fn wait_until_allowed(&self, user: &str, request: &Value) {
        wait::until(&format!("the role of {user} to take effect"), || {
            self.allows(user, request).then_some(()).ok_or("still forbidden")
        });
    }
}
