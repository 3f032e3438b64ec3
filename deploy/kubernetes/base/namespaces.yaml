apiVersion: v1
kind: Namespace
metadata:
  name: lockstep
  labels: { pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted }
---
# For jobs' own Pods. The resource-manager has rights here and nowhere else.
apiVersion: v1
kind: Namespace
metadata:
  name: lockstep-jobs
  labels: { pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted }
