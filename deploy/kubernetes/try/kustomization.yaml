# For trying Lockstep on kind or minikube: one of each service, without TLS, with a Redis, an S3 and a Jaeger of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, redis.yaml, s3.yaml, jaeger.yaml]
components: [../teams]
configMapGenerator:
  - { name: lockstep-settings, namespace: lockstep, behavior: merge, envs: [settings.env] }
  - { name: lockstep-settings, namespace: lockstep-jobs, behavior: merge, envs: [settings.env] }
  # With a hash in its name, each edit would restart the resource-manager.
  - { name: lockstep-teams, namespace: lockstep, files: [teams.yaml], options: { disableNameSuffixHash: true } }
patches:
  # It offers two cores, and fits on a small node all the same.
  - target: { kind: Deployment, name: worker }
    patch: |
      - { op: replace, path: /spec/template/spec/containers/0/resources/requests, value: { cpu: 250m, memory: 512Mi } }
