# promtool test rules test/e2e/alerts.test.yml
rule_files: [../../deploy/monitoring/alerts.yml]
tests:
  - name: A standby alone is no leader, and a quick change of leader is no alarm.
    interval: 1m
    input_series:
      - { series: 'lockstep_leading{instance="a"}', values: 1 1 0 0 0 0 0 0 0 }
      - { series: 'lockstep_leading{instance="b"}', values: 0 0 0 1 1 0 0 0 0 }
    alert_rule_test:
      - { alertname: LockstepHasNoLeader, eval_time: 2m, exp_alerts: [] }
      - alertname: LockstepHasNoLeader
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No resource-manager leads, so no job can be submitted or started. Check them and the store.
  - name: A job waits and waits.
    interval: 1m
    input_series:
      - { series: "lockstep_queue_age_seconds", values: 0+60x40 }
    alert_rule_test:
      - { alertname: LockstepQueueIsStuck, eval_time: 29m, exp_alerts: [] }
      - alertname: LockstepQueueIsStuck
        eval_time: 33m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A job has been pending for half an hour. `lockstep jobs --state pending` says what it lacks.
  - name: Commits are quick for ten minutes, and slow from then on.
    interval: 1m
    input_series:
      - { series: 'lockstep_commit_lag_seconds_bucket{le="1"}', values: 0+100x10 1000x20 }
      - { series: 'lockstep_commit_lag_seconds_bucket{le="20"}', values: 0+100x10 1000x20 }
      - { series: 'lockstep_commit_lag_seconds_bucket{le="+Inf"}', values: 0+100x10 1002+2x20 }
    alert_rule_test:
      - { alertname: LockstepCommitsLag, eval_time: 10m, exp_alerts: [] }
      - alertname: LockstepCommitsLag
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Commits are over 10 s behind, so a recovery repeats more work. Check the store and storage.
  - name: Resizes do not count.
    interval: 1m
    input_series:
      - { series: 'lockstep_ended_epochs_total{cause="resize"}', values: 0+5x40 }
      - { series: 'lockstep_ended_epochs_total{cause="recovery"}', values: 0x20 1+1x20 }
    alert_rule_test:
      - { alertname: LockstepRecoversOften, eval_time: 20m, exp_alerts: [] }
      - alertname: LockstepRecoversOften
        eval_time: 36m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Jobs have recovered over ten times in 15 minutes. `lockstep explain` gives a job's last cause.
  - name: Draining is no fault.
    interval: 1m
    input_series:
      - { series: 'lockstep_workers{state="draining"}', values: 1x20 }
      - { series: 'lockstep_workers{state="resting"}', values: 0x10 1x10 }
    alert_rule_test:
      - { alertname: LockstepWorkerIsUnwell, eval_time: 12m, exp_alerts: [] }
      - alertname: LockstepWorkerIsUnwell
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A worker keeps failing to launch containers, or keeps losing touch. `lockstep workers` names it.
  - name: A slip in the teams' file that is soon put right is no alarm, and one replica's refusal is enough.
    interval: 1m
    input_series:
      - { series: 'lockstep_teams_file_refused{instance="a"}', values: 0 1 1 1 0x16 }
      - { series: 'lockstep_teams_file_refused{instance="b"}', values: 0 1 1 1 0x5 1x10 }
    alert_rule_test:
      - { alertname: LockstepTeamsFileIsRefused, eval_time: 3m, exp_alerts: [] }
      - { alertname: LockstepTeamsFileIsRefused, eval_time: 9m, exp_alerts: [] }
      - alertname: LockstepTeamsFileIsRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The teams' file is refused, so edits do not hold and a resource-manager cannot restart. `lockstep teams` says why.
