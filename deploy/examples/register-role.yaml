# What `slicedns register` needs. Apply this in the Pods' namespace, and bind the Roles to
# their ServiceAccount. See "Register" in docs/how-it-works.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slicedns-register
rules:
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, create, update, delete]
---
# Bind this one too on OpenShift, and wherever OwnerReferencesPermissionEnforcement is on.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slicedns-register-openshift
rules:
  # For an address in the pod network.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  # For blockOwnerDeletion in the slice's owner reference.
  - apiGroups: [""]
    resources: [pods/finalizers]
    verbs: [update]
