# The teams that share the cluster. docs/teams.md has every setting, and an edit holds within a second.
# For a new team, `docker compose start secrets` makes the token. For no teams, write `teams: []`.
teams:
  - name: search
    tokenFile: /secrets/teams/search.token
    cores: 1
    maxCores: 8
    maxPriority: 10
    maxJobs: 500
  - name: ads
    tokenFile: /secrets/teams/ads.token
    cores: 1
    maxCores: 2
    maxPriority: 0
    maxJobs: 100
