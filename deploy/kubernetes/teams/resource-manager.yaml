apiVersion: apps/v1
kind: Deployment
metadata: { name: resource-manager, namespace: lockstep }
spec:
  template:
    spec:
      volumes:
        # It names no keys, so a new team changes nothing in the Pod.
        - name: teams
          projected:
            sources:
              - configMap: { name: lockstep-teams }
              - secret: { name: lockstep-team-tokens }
      containers:
        - name: lockstep
          env:
            - { name: LOCKSTEP_TEAMS, value: /secrets/teams/teams.yaml }
          volumeMounts:
            # The kubelet never updates a mount that has a subPath.
            - { name: teams, mountPath: /secrets/teams, readOnly: true }
