apiVersion: apps/v1
kind: StatefulSet
metadata: { name: s3, namespace: lockstep }
spec:
  selector: { matchLabels: { app.kubernetes.io/name: s3 } }
  template:
    metadata: { labels: { app.kubernetes.io/name: s3 } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: s3
          image: chrislusf/seaweedfs:4.18
          # All but its S3 port stay on loopback. It makes a bucket when something is first put into it.
          command: [weed, server, -s3, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3.ip.bind=0.0.0.0]
          args: [-s3.port.iceberg=0, -master.raftHashicorp, -master.volumeSizeLimitMB=256, -volume.max=0]
          env:
            - name: AWS_ACCESS_KEY_ID
              valueFrom: { secretKeyRef: { name: lockstep-s3, key: LOCKSTEP_S3_ACCESS_KEY_ID } }
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: { secretKeyRef: { name: lockstep-s3, key: LOCKSTEP_S3_SECRET_ACCESS_KEY } }
          resources: { requests: { cpu: 50m, memory: 256Mi }, limits: { memory: 1Gi } }
          readinessProbe: { tcpSocket: { port: 8333 }, periodSeconds: 2 }
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          volumeMounts: [{ name: data, mountPath: /data }]
  serviceName: s3
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 10Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: s3, namespace: lockstep }
spec:
  selector: { app.kubernetes.io/name: s3 }
  ports: [{ port: 8333 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: s3, namespace: lockstep }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: s3 } }
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/part-of: lockstep } }
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: lockstep-jobs } }
      ports: [{ port: 8333 }]
