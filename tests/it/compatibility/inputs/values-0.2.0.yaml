# The values that chart 0.2.0 added, away from their defaults. They go with values.yaml.
nameOverride: dns
fullnameOverride: fleet
podLabels: { team: dns }
podAnnotations: { cost: "7" }
fallback: [192.0.2.1]
canary: 172.30.0.10
canaryName: db.plane
standby:
  enabled: true
  image: example.invalid/coredns:1
  clusterIP: 172.30.0.54
  replicas: 2
  resources: { requests: { cpu: 300m, memory: 1Gi } }
  upstreams: [192.0.2.2]
  servers: [{ zones: [corp.example], upstreams: [192.0.2.3] }]
  relayFrom: [{ ipBlock: { cidr: 10.2.0.0/16 } }]
  runAsUser: 1000650000
  nodeSelector: { role: dns }
  tolerations: [{ key: dns, operator: Exists }]
  affinity: { podAntiAffinity: {} }
service: { annotations: { owner: dns }, ipFamilyPolicy: PreferDualStack }
backfill:
  enabled: true
  services: [db]
  podSelector: app=db
  grace: 7
  rate: 20
  replicas: 3
  resources: { requests: { cpu: 70m, memory: 256Mi } }
  extraArgs: [--log-format=json]
podMonitor: { apiGroup: azmonitoring.coreos.com }
