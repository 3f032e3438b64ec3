apiVersion: apps/v1
kind: Deployment
metadata: { name: jaeger, namespace: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: jaeger } }
  template:
    metadata: { labels: { app.kubernetes.io/name: jaeger } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: jaeger
          # It keeps traces in memory.
          image: jaegertracing/jaeger:2.10.0
          resources: { requests: { cpu: 50m, memory: 128Mi }, limits: { memory: 1Gi } }
          readinessProbe: { tcpSocket: { port: 4318 }, periodSeconds: 2 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
---
apiVersion: v1
kind: Service
metadata: { name: jaeger, namespace: lockstep }
spec:
  selector: { app.kubernetes.io/name: jaeger }
  ports: [{ port: 4318 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: jaeger, namespace: lockstep }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: jaeger } }
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/part-of: lockstep } }
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: lockstep-jobs } }
      ports: [{ port: 4318 }]
