# The chart's defaults. No image is published: build deploy/Containerfile, and name yours in an
# overlay, whose `images` replaces example.invalid/slicedns.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - slicedns.yaml
