# The teams that share the cluster. docs/teams.md has every setting. After an edit, run `up`, which also makes the token
# of a new team. For no teams, write `teams: []`.
teams:
  - name: search
    tokenFile: search.token
    cores: 1
    maxCores: 8
    maxPriority: 10
    maxJobs: 500
    podTemplates: [default]
  - name: ads
    tokenFile: ads.token
    cores: 1
    maxCores: 2
    maxPriority: 0
    maxJobs: 100
    podTemplates: [default]
