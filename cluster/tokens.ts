import { createHmac, hash, timingSafeEqual } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { Clock } from "../base/clock.js";
import { LockstepError } from "../base/errors.js";
import type { TokenList } from "./credentials.js";

export type Caller = ClientCaller | { kind: "service" } | ContainerCaller;

export interface ClientCaller {
  kind: "client";
  /** Empty for the operator, who has the cluster's own client token. */
  team: string;
}

/** What statuses and logs call the operator. No team may have this name. */
export const operatorName = "operator";

export const callerName = (team: string): string => team || operatorName;

export interface ContainerCaller {
  kind: "container";
  jobId: string;
  containerId: string;
}

export interface Tokens {
  readonly serviceTokens: TokenList;
  /** Only the resource-manager has these two. Each gives the same object until its tokens change. */
  readonly clientTokens?: TokenList;
  readonly teams?: () => { teamOf(token: string): string | undefined };
}

const digest = (text: string): Buffer => hash("sha256", text, "buffer");
const matches = (given: string, expected: string): boolean => timingSafeEqual(digest(given), digest(expected));

/** Opens one job's calls, as one container. Any service can check it, and no container can forge another. */
export function containerToken(serviceToken: string, jobId: string, containerId: string): string {
  const claim = `container:${jobId}:${containerId}`;
  return `${claim}:${createHmac("sha256", serviceToken).update(claim).digest("base64url")}`;
}

/** Dispatches "change" within `intervalMs` of a change to any of the tokens, until `signal` aborts. */
export function watchTokens(
  clock: Clock,
  { serviceTokens, clientTokens, teams }: Tokens,
  intervalMs: number,
  signal: AbortSignal,
): EventTarget {
  const changes = new EventTarget();
  setMaxListeners(0, changes);
  let known = [serviceTokens(), clientTokens?.(), teams?.()];
  clock.every(intervalMs, signal, () => {
    const before = known;
    known = [serviceTokens(), clientTokens?.(), teams?.()];
    if (known.some((list, at) => list !== before[at])) changes.dispatchEvent(new Event("change"));
  });
  return changes;
}

export function identify(token: string, { serviceTokens, clientTokens, teams }: Tokens): Caller | undefined {
  if (serviceTokens().some((each) => matches(token, each))) return { kind: "service" };
  const team = teams?.().teamOf(token);
  if (team !== undefined) return { kind: "client", team };
  if (clientTokens?.().some((each) => matches(token, each))) return { kind: "client", team: "" };
  const [, jobId = "", containerId = ""] = token.split(":");
  return serviceTokens().some((each) => matches(token, containerToken(each, jobId, containerId)))
    ? { kind: "container", jobId, containerId }
    : undefined;
}

export const bearerOf = (authorization = ""): string | undefined => /^Bearer +(\S+)$/i.exec(authorization)?.[1];

/** The caller behind an `authorization` header, if it is of the kind that `what` takes. */
export function admitCaller(
  authorization: string | undefined,
  tokens: Tokens,
  allowed: Caller["kind"],
  what: string,
): Caller {
  const token = bearerOf(authorization);
  if (token === undefined) {
    throw new LockstepError("unauthenticated", 'The call has no token. Send "authorization: Bearer TOKEN".');
  }
  const caller = identify(token, tokens);
  if (caller === undefined) throw new LockstepError("unauthenticated", "The token is wrong.");
  if (caller.kind === allowed) return caller;
  throw new LockstepError("forbidden", `${what} takes a ${allowed} token, not a ${caller.kind} token.`);
}
