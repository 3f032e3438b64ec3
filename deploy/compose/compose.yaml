# A cluster with its monitoring, on one machine. docs/deployment.md is the guide.
#   docker compose up --detach --wait
name: lockstep

x-lockstep: &lockstep
  image: lockstep:0.2.0
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: ["/tmp:exec"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    secrets: { condition: service_completed_successfully }

x-settings: &settings
  LOCKSTEP_SERVICE_TOKEN_FILE: /secrets/service/token
  LOCKSTEP_SYNC_BARRIER: sync-barrier:7402
  LOCKSTEP_RESOURCE_MANAGER: resource-manager:7400
  LOCKSTEP_STORAGE: ${LOCKSTEP_STORAGE:-/storage}
  LOCKSTEP_S3_ENDPOINT: ${LOCKSTEP_S3_ENDPOINT:-}
  LOCKSTEP_S3_REGION: ${LOCKSTEP_S3_REGION:-}
  LOCKSTEP_S3_ACCESS_KEY_ID: ${LOCKSTEP_S3_ACCESS_KEY_ID:-}
  LOCKSTEP_S3_SECRET_ACCESS_KEY: ${LOCKSTEP_S3_SECRET_ACCESS_KEY:-}
  LOCKSTEP_LEASE: ${LOCKSTEP_LEASE:-8s}
  # The network is this project's own, and every port is published on loopback alone.
  LOCKSTEP_ALLOW_PLAINTEXT: "true"
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces

# A folder, since a mount of one file keeps the old file when an editor saves by renaming.
x-teams: &teams { type: bind, source: "${TEAMS_FOLDER:-./teams}", target: /teams, read_only: true }

services:
  # It also builds the image that the four services use.
  secrets:
    image: lockstep:0.2.0
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    pull_policy: build
    entrypoint: [sh, /make-secrets.sh]
    network_mode: none
    healthcheck: { disable: true }
    volumes:
      - ./make-secrets.sh:/make-secrets.sh:ro
      - *teams
      - client-secret:/secrets/client
      - team-secrets:/secrets/teams
      - service-secret:/secrets/service
      - redis-secret:/secrets/redis
      - grafana-secret:/secrets/grafana

  resource-manager:
    <<: *lockstep
    command: [serve, resource-manager, "--listen=:7400"]
    environment:
      <<: *settings
      LOCKSTEP_TOKEN_FILE: /secrets/client/token
      LOCKSTEP_TEAMS: /teams/teams.yaml
      LOCKSTEP_PAGE_URL: http://127.0.0.1:7480
      LOCKSTEP_TRACE_URL: http://127.0.0.1:16686/trace/{traceId}
    ports: ["127.0.0.1:7400:7400", "127.0.0.1:7480:7480"]
    volumes:
      - *teams
      - storage:/storage
      - service-secret:/secrets/service:ro
      - client-secret:/secrets/client:ro
      - team-secrets:/secrets/teams:ro

  application-master:
    <<: *lockstep
    command: [serve, application-master, "--listen=:7401"]
    environment: *settings
    volumes: ["storage:/storage", "service-secret:/secrets/service:ro"]

  sync-barrier:
    <<: *lockstep
    command: [serve, sync-barrier, "--listen=:7402"]
    environment:
      <<: *settings
      LOCKSTEP_REDIS_FILE: /secrets/redis/url
    volumes: ["service-secret:/secrets/service:ro", "redis-secret:/secrets/redis:ro"]

  worker:
    <<: *lockstep
    command: [serve, worker, "--listen=:0"]
    environment:
      <<: *settings
      LOCKSTEP_WORK_DIR: /work
    # Jobs spill to /work, so it must be on a disk. A volume without a name is one for each replica.
    volumes: ["/work", "storage:/storage", "service-secret:/secrets/service:ro"]
    shm_size: 512m
    # A worker drains for up to four leases.
    stop_grace_period: 45s
    deploy:
      replicas: ${WORKERS:-2}
      # A worker offers what these allow, less a reserve of memory.
      resources: { limits: { cpus: "${WORKER_CORES:-2}", memory: "${WORKER_MEMORY:-4g}" } }

  redis:
    image: redis:8.2.2-bookworm
    restart: unless-stopped
    command: [redis-server, /secrets/redis/redis.conf, --appendonly, "yes", --dir, /data]
    volumes: ["redis:/data", "redis-secret:/secrets/redis:ro"]
    depends_on:
      secrets: { condition: service_completed_successfully }

  # It keeps traces in memory.
  jaeger:
    image: jaegertracing/jaeger:2.10.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/lockstep.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-sources.yml:/etc/grafana/provisioning/datasources/lockstep.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/lockstep.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/lockstep.json:ro
      - grafana-secret:/secrets/grafana:ro
      - grafana:/var/lib/grafana
    depends_on:
      secrets: { condition: service_completed_successfully }

volumes:
  storage:
  redis:
  prometheus:
  grafana:
  client-secret:
  team-secrets:
  service-secret:
  redis-secret:
  grafana-secret:
