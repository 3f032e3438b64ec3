// A client's link to the resource-managers, with one team's token or the operator's.
import { hasCode } from "../../base/errors.js";
import { retry } from "../../base/retry.js";
import type { Link } from "../../cluster/rpc/transport.js";
import type { World } from "../../cluster/world.js";
import type { Cluster } from "./cluster.js";
import { leaseMs } from "./world/timeline.js";

export class Caller {
  readonly link: Link;

  constructor(
    cluster: Cluster,
    private readonly world: World,
    private readonly currentToken: () => string,
  ) {
    const addresses = cluster.addressesOf("resource-manager");
    const credentials = {
      get token() {
        return currentToken();
      },
    };
    this.link = world.transport.link({ peer: "the resource-manager", addresses, credentials, leaseMs });
  }

  /** Repeats a call for as long as it fails as "unavailable", or in a way that `alsoRetries` picks. */
  patiently<Value>(attempt: () => Promise<Value>, alsoRetries?: (error) => boolean): Promise<Value> {
    let token: string;
    // The token may be withdrawn while a call is on its way.
    const wasRotated = (error): boolean => hasCode(error, "unauthenticated") && token !== this.currentToken();
    const retries = (error): boolean => hasCode(error, "unavailable") || wasRotated(error) || alsoRetries?.(error);
    const attemptWithToken = (): Promise<Value> => {
      token = this.currentToken();
      return attempt();
    };
    return retry(this.world, attemptWithToken, { retries });
  }

  call(method, request: object, alsoRetries?: (error) => boolean) {
    return this.patiently(() => this.link.call(method, request), alsoRetries);
  }

  /** All the responses of a stream. */
  readAll(method, request: object) {
    return this.patiently(async () => {
      const responses = [];
      for await (const response of this.link.stream(method, request)) responses.push(response);
      return responses;
    });
  }
}
