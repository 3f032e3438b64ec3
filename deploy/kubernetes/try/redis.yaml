apiVersion: apps/v1
kind: StatefulSet
metadata: { name: redis, namespace: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: redis } }
  template:
    metadata: { labels: { app.kubernetes.io/name: redis } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: redis
          image: redis:8.2.2-bookworm
          command: [redis-server, --appendonly, "yes", --dir, /data, --requirepass, $(PASSWORD)]
          env:
            - { name: PASSWORD, valueFrom: { secretKeyRef: { name: lockstep-redis, key: password } } }
          resources: { requests: { cpu: 50m, memory: 64Mi }, limits: { memory: 512Mi } }
          readinessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 2 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: data, mountPath: /data }]
  serviceName: redis
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: redis, namespace: lockstep }
spec:
  selector: { app.kubernetes.io/name: redis }
  ports: [{ port: 6379 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: redis, namespace: lockstep }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: redis } }
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: sync-barrier } }
      ports: [{ port: 6379 }]
