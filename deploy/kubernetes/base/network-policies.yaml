# Nothing may come in but what is named here. Outgoing traffic is left open: jobs may call anything.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: closed, namespace: lockstep }
spec: { podSelector: {}, policyTypes: [Ingress] }
---
# Containers take free ports, so among Lockstep's own Pods all ports are open.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: services, namespace: lockstep }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/part-of: lockstep } }
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/part-of: lockstep } }
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: lockstep-jobs } }
    - from:
        - namespaceSelector: { matchLabels: { lockstep/monitoring: "true" } }
      ports: [{ port: 7480 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: clients, namespace: lockstep }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: resource-manager } }
  ingress:
    - from:
        - namespaceSelector: { matchLabels: { lockstep/client: "true" } }
      ports: [{ port: 7400 }, { port: 7480 }]
---
# Only a job's other containers ever call a job's Pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: jobs, namespace: lockstep-jobs }
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: {} }]
