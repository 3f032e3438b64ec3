// gRPC's standard health check. It says that the process answers. Whether the service is ready is for the probes to say.
import { once } from "node:events";
import { LockstepError } from "../../base/errors.js";
import { healthService, type HealthRequest } from "../../proto/schema.js";
import type { Route } from "./transport.js";

const serving = { status: "SERVING" };

/** Only the server as a whole has a status, under the empty name. */
const isKnown = (request: unknown): boolean => (request as HealthRequest).service === "";

export const healthRoutes: Route[] = [
  {
    kind: "unary",
    method: healthService.Check,
    handle: (request) =>
      isKnown(request)
        ? Promise.resolve(serving)
        : Promise.reject(new LockstepError("not-found", "Only the whole server has a status. Name no service.")),
  },
  { kind: "unary", method: healthService.List, handle: () => Promise.resolve({ statuses: { "": serving } }) },
  {
    kind: "stream",
    method: healthService.Watch,
    async *handle(request, { signal }) {
      yield isKnown(request) ? serving : { status: "SERVICE_UNKNOWN" };
      if (!signal.aborted) await once(signal, "abort");
    },
  },
];
