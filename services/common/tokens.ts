import { createHash, createHmac, timingSafeEqual } from "node:crypto";

export type Caller = { kind: "client" } | { kind: "service" } | ContainerCaller;

export interface ContainerCaller {
  kind: "container";
  jobId: string;
  containerId: string;
}

export interface Tokens {
  readonly serviceToken: string;
  /** Only the resource-manager has one. */
  readonly clientToken?: string;
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();
const matches = (given: string, expected: string): boolean => timingSafeEqual(digest(given), digest(expected));

/** Opens one job's calls, as one container. Any service can check it, and no container can forge another. */
export function containerToken(serviceToken: string, jobId: string, containerId: string): string {
  const claim = `container:${jobId}:${containerId}`;
  return `${claim}:${createHmac("sha256", serviceToken).update(claim).digest("base64url")}`;
}

/** What a job's containers share, so that they can check each other. It opens no service, and no other job. */
export const jobKey = (serviceToken: string, jobId: string): string =>
  createHmac("sha256", serviceToken).update(`data-plane:${jobId}`).digest("base64url");

export function identify(token: string, { serviceToken, clientToken }: Tokens): Caller | undefined {
  if (matches(token, serviceToken)) return { kind: "service" };
  if (clientToken !== undefined && matches(token, clientToken)) return { kind: "client" };
  const [, jobId = "", containerId = ""] = token.split(":");
  return matches(token, containerToken(serviceToken, jobId, containerId))
    ? { kind: "container", jobId, containerId }
    : undefined;
}
