# Gives the resource-manager the teams of the ConfigMap lockstep-teams, which the overlay makes, as ../try does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: resource-manager.yaml
