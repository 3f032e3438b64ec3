apiVersion: apps/v1
kind: Deployment
metadata:
  name: application-master
  namespace: lockstep
  labels: { app.kubernetes.io/part-of: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: application-master } }
  template:
    metadata: { labels: { app.kubernetes.io/name: application-master } }
    spec:
      automountServiceAccountToken: false
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: application-master } }
      containers:
        - name: lockstep
          args: [serve, application-master, "--listen=:7401"]
          envFrom:
            - configMapRef: { name: lockstep-settings }
            - secretRef: { name: lockstep-s3, optional: true }
          resources: { requests: { cpu: 250m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: application-master, namespace: lockstep }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: application-master } }
