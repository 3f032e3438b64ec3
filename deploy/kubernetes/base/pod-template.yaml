# For --pod-template default. The resource-manager sets each Pod's name, cores and memory. Add a PodTemplate for each
# other kind of Pod that jobs may ask for: another image, a GPU, a node pool.
apiVersion: v1
kind: PodTemplate
metadata: { name: default, namespace: lockstep-jobs }
template:
  metadata:
    labels: { app.kubernetes.io/name: worker, app.kubernetes.io/part-of: lockstep }
  spec:
    automountServiceAccountToken: false
    enableServiceLinks: false
    # A stopped command has up to ten minutes to end, and its files are stored after that. Most Pods go in seconds.
    terminationGracePeriodSeconds: 1200
    securityContext: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
    containers:
      - name: worker
        image: lockstep:0.2.0
        args: [serve, worker, "--listen=:0"]
        envFrom:
          - configMapRef: { name: lockstep-settings }
          - secretRef: { name: lockstep-s3, optional: true }
        env:
          - { name: LOCKSTEP_ADVERTISE, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
        # The memory is for a job without --memory. What does not fit goes to /tmp, which counts as ephemeral storage.
        resources:
          requests: { memory: 1Gi, ephemeral-storage: 4Gi }
          limits: { memory: 2Gi, ephemeral-storage: 25Gi }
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
      # Jobs spill here, so it must not have "medium: Memory".
      - { name: scratch, emptyDir: {} }
