import type { RequestListener, ServerResponse } from "node:http";
import { messageOf } from "../../sdk/errors.js";

/** Why a service cannot do its work now, or nothing if it can. */
export type Obstacle = () => string | undefined | Promise<string | undefined>;

const reply = (response: ServerResponse, status: number, text: string): void =>
  void response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${text}\n`);

/** By path. A service is live for as long as it answers: a restart would not bring back another that it waits for. */
export const probes = (obstacle: Obstacle): Record<string, RequestListener> => ({
  "/livez": (_request, response) => reply(response, 200, "Live."),
  "/readyz": (_request, response) =>
    void Promise.resolve(obstacle())
      .catch(messageOf)
      .then((reason) => reply(response, reason ? 503 : 200, reason || "Ready.")),
});
