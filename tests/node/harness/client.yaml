# Stands for the plane's API server: it waits until `etcd-client` resolves, and writes through it.
# It then leaves a file, which a test sees a second or two sooner than the Pod's status.
apiVersion: v1
kind: Pod
metadata:
  name: client-{key}
  labels: { app: client }
spec:
  serviceAccountName: etcd
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: example.invalid/tools:test
      command:
        - sh
        - -c
        - |
          until nslookup -type=a etcd-client.{namespace}.svc.cluster.local | grep ^Name:
          do sleep 1; done
          until etcdctl --endpoints=http://etcd-client:2379 --command-timeout=1s put {key} stored
          do sleep 0.2; done
          touch /plane/stored-{key}
      volumeMounts: [{ name: plane, mountPath: /plane }]
  volumes: [{ name: plane, hostPath: { path: "{volume}" } }]
