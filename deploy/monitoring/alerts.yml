groups:
  - name: lockstep
    rules:
      - alert: LockstepHasNoLeader
        expr: absent(lockstep_leading == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No resource-manager leads, so no job can be submitted or started. Check them and the store.
      - alert: LockstepQueueIsStuck
        expr: max(lockstep_queue_age_seconds) > 1800
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A job has been pending for half an hour. `lockstep jobs --state pending` says what it lacks.
      - alert: LockstepCommitsLag
        expr: histogram_quantile(0.9, sum by (le) (rate(lockstep_commit_lag_seconds_bucket[5m]))) > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Commits are over 10 s behind, so a recovery repeats more work. Check the store and storage.
      - alert: LockstepRecoversOften
        expr: sum(increase(lockstep_ended_epochs_total{cause="recovery"}[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: Jobs have recovered over ten times in 15 minutes. `lockstep explain` gives a job's last cause.
      - alert: LockstepWorkerIsUnwell
        expr: sum(lockstep_workers{state=~"resting|disconnected"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A worker keeps failing to launch containers, or keeps losing touch. `lockstep workers` names it.
      - alert: LockstepTeamsFileIsRefused
        expr: max(lockstep_teams_file_refused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The teams' file is refused, so edits do not hold and a resource-manager cannot restart. `lockstep teams` says why.
