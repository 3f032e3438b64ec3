# One image for all four services. From the repository's root:
#   docker build --file deploy/Dockerfile --tag lockstep:0.2.0 .

FROM node:24.11.1-bookworm-slim AS build
WORKDIR /build
COPY .npmrc package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24.11.1-bookworm-slim
# As process 1, tini passes signals on and reaps the children that a killed container leaves.
# Commands need tzdata to run in their submitter's time zone.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates tini tzdata && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/node_modules /opt/lockstep/node_modules
COPY --from=build /build/package.json /opt/lockstep/package.json
COPY --from=build /build/proto/lockstep /opt/lockstep/proto/lockstep
COPY --from=build /build/dist /opt/lockstep/dist
RUN ln -s /opt/lockstep/dist/cli.js /usr/local/bin/lockstep
# A new volume takes its owner from the folder that it covers.
RUN install -d -o 1000 -g 1000 /jobs /storage /work /secrets/client /secrets/teams /secrets/service /secrets/redis /secrets/grafana

# Kubernetes can tell that a user is not root only by its number.
USER 1000:1000
# A worker looks here for the packages that jobs name with --external.
WORKDIR /jobs
ENV LOCKSTEP_HTTP_LISTEN=:7480
EXPOSE 7400 7401 7402 7480
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["lockstep", "health"]
ENTRYPOINT ["tini", "--", "lockstep"]
CMD ["--help"]
