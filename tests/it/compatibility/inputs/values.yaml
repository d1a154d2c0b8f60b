# The values of chart 0.1.0, away from their defaults. The dashboard is left off for its size.
image: { repository: example.invalid/dns, tag: pinned, pullPolicy: Always, pullSecrets: [pull] }
replicas: 5
services: [db, cache-*]
podSelector: app=db
zone: fleet.example
workers: 4
lameduck: 20
extraArgs: [--log-format=json]
service: { clusterIP: 172.30.0.53 }
hostNetwork: { enabled: true, dnsPort: 9053, adminPort: 9253 }
nodeSelector: { role: infra }
tolerations: [{ key: infra, operator: Exists }]
affinity: { podAntiAffinity: {} }
priorityClassName: high
resources: { requests: { cpu: 200m, memory: 128Mi } }
networkPolicy:
  dnsFrom: [{ ipBlock: { cidr: 10.0.0.0/16 } }]
  adminFrom: [{ ipBlock: { cidr: 10.1.0.0/16 } }]
podMonitor: { enabled: true, labels: { team: dns } }
alerts: { enabled: true, labels: { team: dns }, runbookUrl: runbook.md }
