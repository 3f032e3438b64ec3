apiVersion: apps/v1
kind: Deployment
metadata:
  name: sync-barrier
  namespace: lockstep
  labels: { app.kubernetes.io/part-of: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: sync-barrier } }
  template:
    metadata: { labels: { app.kubernetes.io/name: sync-barrier } }
    spec:
      automountServiceAccountToken: false
      volumes:
        - { name: redis, secret: { secretName: lockstep-redis } }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: sync-barrier } }
      containers:
        - name: lockstep
          args: [serve, sync-barrier, "--listen=:7402"]
          envFrom:
            - configMapRef: { name: lockstep-settings }
          env:
            - { name: LOCKSTEP_REDIS_FILE, value: /secrets/redis/url }
          volumeMounts:
            - { name: redis, mountPath: /secrets/redis, readOnly: true }
          # Every superstep passes through it, so it has no limit that could throttle it.
          resources: { requests: { cpu: 500m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: sync-barrier, namespace: lockstep }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: sync-barrier } }
---
apiVersion: v1
kind: Service
metadata: { name: sync-barrier, namespace: lockstep }
spec:
  selector: { app.kubernetes.io/name: sync-barrier }
  ports:
    - { name: grpc, port: 7402 }
