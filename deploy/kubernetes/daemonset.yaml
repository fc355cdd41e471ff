# A collector on every Linux node. Set the image and the broker's URL; docs/install.md has the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: stallscope
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stallscope-collect
  namespace: stallscope
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stallscope-collect
  updateStrategy:
    # No surge: two collectors cannot share a node's spool.
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stallscope-collect
    spec:
      hostPID: true  # to name the threads that are older than the collector
      hostNetwork: true  # for the node's own addresses, by which RDS peers know it
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: collect
          image: registry.example.com/stallscope:0.1.0
          # The credential is a file on each node. A Secret would show every node the others' passwords.
          command: [sh, -c, 'set -a; . /etc/stallscope/host.env; exec stallscope "$@"', sh]
          args: [collect, --user, stallscope, --spool, /var/lib/stallscope-collect/spool]
          env:
            - name: STALLSCOPE_NATS
              value: tls://nats.example.com:4222
            - name: STALLSCOPE_COLLECT_HOST
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            # Only this gives it the node's cgroup namespace. It drops its privileges itself.
            privileged: true
            readOnlyRootFilesystem: true
          resources:
            # No CPU limit: a throttled collector loses events just when they matter.
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: config, mountPath: /etc/stallscope, readOnly: true}
            - {name: spool, mountPath: /var/lib/stallscope-collect}
            - {name: tmp, mountPath: /tmp}
            - {name: probes, mountPath: /var/cache/stallscope}
            # Only the names in these are read: they are those of pods and containers.
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: config
          hostPath: {path: /etc/stallscope, type: Directory}
        - name: spool
          hostPath: {path: /var/lib/stallscope-collect, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        - name: probes
          hostPath: {path: /var/cache/stallscope, type: DirectoryOrCreate}
        - name: pods
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
        - name: containers
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
