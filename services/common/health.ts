import type * as Health from "grpc-health-check";
import { createRequire } from "node:module";
import type { DeferredService } from "./deferred-service.js";

/** Says that the process answers. Whether it is ready is for the probes to say. */
export const health: DeferredService = {
  methods: ["Check", "List", "Watch"].map((name) => ({
    path: `/grpc.health.v1.Health/${name}`,
    requestStream: false,
    responseStream: name === "Watch",
  })),
  addTo(host) {
    const { HealthImplementation } = createRequire(import.meta.url)("grpc-health-check") as typeof Health;
    new HealthImplementation({ "": "SERVING" }).addToServer(host);
  },
};
