# Two replicas of each control service, TLS, and a Redis and an S3 from outside. Set the image here, and the rest in
# settings.env.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
# For teams, write a teams.yaml here like ../try/teams.yaml, and uncomment the next line and that of lockstep-teams.
# components: [../teams]
images:
  - { name: lockstep, newName: registry.example/lockstep }
replicas:
  - { name: resource-manager, count: 2 }
  - { name: application-master, count: 2 }
  - { name: sync-barrier, count: 2 }
  - { name: worker, count: 2 }
configMapGenerator:
  - { name: lockstep-settings, namespace: lockstep, behavior: merge, envs: [settings.env] }
  - { name: lockstep-settings, namespace: lockstep-jobs, behavior: merge, envs: [settings.env] }
  # - { name: lockstep-teams, namespace: lockstep, files: [teams.yaml], options: { disableNameSuffixHash: true } }
patches:
  - target: { kind: Deployment }
    patch: |
      - { op: add, path: /spec/template/metadata/annotations/prometheus.io~1scheme, value: https }
      - { op: add, path: /spec/template/spec/containers/0/startupProbe/httpGet/scheme, value: HTTPS }
      - { op: add, path: /spec/template/spec/containers/0/livenessProbe/httpGet/scheme, value: HTTPS }
      - { op: add, path: /spec/template/spec/containers/0/readinessProbe/httpGet/scheme, value: HTTPS }
