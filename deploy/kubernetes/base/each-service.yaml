# What the four services' Deployments share.
apiVersion: apps/v1
kind: Deployment
metadata: { name: any }
spec:
  strategy: { rollingUpdate: { maxUnavailable: 0, maxSurge: 1 } }
  template:
    metadata:
      labels: { app.kubernetes.io/part-of: lockstep }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "7480" }
    spec:
      enableServiceLinks: false
      # A worker drains for up to four leases.
      terminationGracePeriodSeconds: 45
      securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: lockstep
          image: lockstep:0.2.0
          env:
            - { name: LOCKSTEP_ADVERTISE, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
          ports:
            - { name: http, containerPort: 7480 }
          startupProbe: { httpGet: { path: /livez, port: http }, periodSeconds: 1, failureThreshold: 120 }
          livenessProbe: { httpGet: { path: /livez, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5, periodSeconds: 2 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: service-token, mountPath: /secrets/service, readOnly: true }
            - { name: tls, mountPath: /secrets/tls, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: service-token, secret: { secretName: lockstep-service } }
        - { name: tls, secret: { secretName: lockstep-tls, optional: true } }
        # A worker's jobs spill here, so it must not have "medium: Memory".
        - { name: scratch, emptyDir: {} }
