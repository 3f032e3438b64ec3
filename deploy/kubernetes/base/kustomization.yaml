# It is not whole by itself: an overlay says where Redis and storage are, and whether there is TLS.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rbac.yaml
  - resource-manager.yaml
  - application-master.yaml
  - sync-barrier.yaml
  - worker.yaml
  - pod-template.yaml
  - network-policies.yaml
patches:
  - path: each-service.yaml
    target: { kind: Deployment }
configMapGenerator:
  - { name: lockstep-settings, namespace: lockstep, envs: [settings.env] }
  # kustomize would not put a hashed name into a PodTemplate's envFrom.
  - name: lockstep-settings
    namespace: lockstep-jobs
    envs: [settings.env]
    options: { disableNameSuffixHash: true }
