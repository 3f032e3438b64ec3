#!/bin/sh
# Writes each secret that is not there yet. Every service mounts only the volumes that it needs.
set -eu

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

# Redis and Grafana read theirs as other users.
keep() { [ -s "$1" ] || { printf '%s\n' "$2" > "$1.new" && chmod 644 "$1.new" && mv "$1.new" "$1"; }; }

keep /secrets/client/token "$(random)"
keep /secrets/service/token "$(random)"
keep /secrets/grafana/password "$(random)"
keep /secrets/redis/password "$(random)"
keep /secrets/redis/redis.conf "requirepass $(cat /secrets/redis/password)"
keep /secrets/redis/url "redis://:$(cat /secrets/redis/password)@redis:6379"

# Each file in /secrets/teams that the teams' file names outside a comment.
for file in $(sed 's/#.*//' /teams/teams.yaml | grep -o '/secrets/teams/[A-Za-z0-9][A-Za-z0-9_.-]*'); do
  keep "$file" "$(random)"
done
