// What every search for a cause gives, and the words that they share.
import { formatDuration } from "../../../base/quantities.js";
import type { FindingKind } from "../../../client/status.js";
import type { Finding, Straggler } from "../../../proto/generated/index.js";

/** A finding, if its saving turns out to be worth the mention. */
export interface Candidate extends Omit<Finding, "partitions" | "workers"> {
  readonly kind: FindingKind;
  readonly partitions?: number[];
  readonly workers?: string[];
  /** Present if the job's other containers have waited for this one's. */
  readonly straggler?: Pick<Straggler, "partition" | "containerId" | "worker" | "follows">;
  /** True for what holds the job up at this moment, which is worth the mention however short it has been. */
  readonly isCurrent?: boolean;
}

/** Starting, resizing and ending a job take up to this long on a busy machine with nothing wrong. */
export const usualOverheadMs = 2_000;

export const percent = (share: number): string => `${Math.min(100, Math.round(100 * share)) || 0}%`;

/** An estimate, which has no more than two digits. */
export const about = (ms: number): string => `about ${formatDuration(Number(ms.toPrecision(2)))}`;

/** Joins those that are there. */
export const sentences = (...all: (string | false | undefined)[]): string => all.filter(Boolean).join(" ");
