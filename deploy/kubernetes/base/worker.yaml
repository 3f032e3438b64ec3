apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: lockstep
  labels: { app.kubernetes.io/part-of: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: worker } }
  template:
    metadata: { labels: { app.kubernetes.io/name: worker } }
    spec:
      automountServiceAccountToken: false
      volumes:
        - { name: shared-memory, emptyDir: { medium: Memory } }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: worker } }
      containers:
        - name: lockstep
          args: [serve, worker, "--listen=:0"]
          envFrom:
            - configMapRef: { name: lockstep-settings }
            - secretRef: { name: lockstep-s3, optional: true }
          env:
            - { name: LOCKSTEP_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          volumeMounts:
            - { name: shared-memory, mountPath: /dev/shm }
          # A worker offers its limits, less a reserve of memory. Jobs spill to /tmp, which is on the node's disk and
          # counts as ephemeral storage.
          resources:
            requests: { cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi }
            limits: { cpu: "2", memory: 4Gi, ephemeral-storage: 50Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: worker, namespace: lockstep }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: worker } }
