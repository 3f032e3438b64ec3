apiVersion: v1
kind: ServiceAccount
metadata: { name: resource-manager, namespace: lockstep }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: pod-provider, namespace: lockstep-jobs }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, delete, list, watch] }
  - { apiGroups: [""], resources: [podtemplates], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: pod-provider, namespace: lockstep-jobs }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: pod-provider }
subjects:
  - { kind: ServiceAccount, name: resource-manager, namespace: lockstep }
