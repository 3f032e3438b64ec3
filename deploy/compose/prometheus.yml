global:
  scrape_interval: 10s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: lockstep
    # A service's name stands for all of its replicas.
    dns_sd_configs:
      - names: [resource-manager, application-master, sync-barrier, worker]
        type: A
        port: 7480
        refresh_interval: 10s
