apiVersion: apps/v1
kind: Deployment
metadata:
  name: resource-manager
  namespace: lockstep
  labels: { app.kubernetes.io/part-of: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: resource-manager } }
  template:
    metadata: { labels: { app.kubernetes.io/name: resource-manager } }
    spec:
      serviceAccountName: resource-manager
      volumes:
        - { name: client-token, secret: { secretName: lockstep-client } }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app.kubernetes.io/name: resource-manager } }
      containers:
        - name: lockstep
          args: [serve, resource-manager, "--listen=:7400"]
          envFrom:
            - configMapRef: { name: lockstep-settings }
            - secretRef: { name: lockstep-s3, optional: true }
          env:
            - { name: LOCKSTEP_TOKEN_FILE, value: /secrets/client/token }
          volumeMounts:
            - { name: client-token, mountPath: /secrets/client, readOnly: true }
          resources: { requests: { cpu: 250m, memory: 384Mi }, limits: { memory: 1Gi } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: resource-manager, namespace: lockstep }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: { matchLabels: { app.kubernetes.io/name: resource-manager } }
---
apiVersion: v1
kind: Service
metadata: { name: resource-manager, namespace: lockstep }
spec:
  selector: { app.kubernetes.io/name: resource-manager }
  ports:
    - { name: grpc, port: 7400 }
    - { name: http, port: 7480 }
