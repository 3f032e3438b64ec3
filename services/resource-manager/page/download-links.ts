// Addresses by which a browser saves a file. It sends no token with those, so each is signed, names one file of one job,
// and lasts a minute. The browser can then stream a file of any size to disk.
import { createHmac, timingSafeEqual } from "node:crypto";
import type { Clock } from "../../../base/clock.js";
import { LockstepError } from "../../../base/errors.js";

export interface DownloadRequest {
  /** The caller that has asked for the link. */
  readonly team: string;
  readonly jobId: string;
  /** A file of the job's output. Without it, the job's result. */
  readonly name?: string;
}

export const downloadPath = "api/download";

const lifetimeMs = 60_000;

export class DownloadLinks {
  /** @param key A secret of this process. */
  constructor(
    private readonly clock: Clock,
    private readonly key: string,
  ) {}

  /** The address, relative to the page. */
  make(request: DownloadRequest): string {
    const signed = JSON.stringify({ ...request, untilMs: this.clock.unixMs() + lifetimeMs });
    return `${downloadPath}?${new URLSearchParams({ signed, signature: this.sign(signed).toString("hex") })}`;
  }

  check(query: URLSearchParams): DownloadRequest {
    const signed = query.get("signed") ?? "";
    const [given, expected] = [Buffer.from(query.get("signature") ?? "", "hex"), this.sign(signed)];
    if (given.length === expected.length && timingSafeEqual(given, expected)) {
      const { untilMs, ...request } = JSON.parse(signed) as DownloadRequest & { untilMs: number };
      if (this.clock.unixMs() <= untilMs) return request;
    }
    throw new LockstepError("forbidden", "This link is no longer valid. Start the download again from the job's page.");
  }

  private sign(text: string): Buffer {
    return createHmac("sha256", this.key).update(text).digest();
  }
}
