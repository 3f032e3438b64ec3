import { LockstepError } from "../../../sdk/errors.js";
import { storeLimits } from "./limits.js";
import type { Operation, Store, Transaction } from "./store.js";

export type WatchRequest = Parameters<Store["watch"]>[0];

const pathPattern = /^(\/(?!\.\.?(\/|$))[^/\p{Cc}\p{Cs}]+)+$/u;
const idPattern = /^[^\p{Cc}\p{Cs}]+$/u;

export function checkPath(path: string): void {
  if (path.length > storeLimits.pathLength) {
    throw new LockstepError("too-large", `A znode's path may have at most ${storeLimits.pathLength} characters.`);
  }
  if (path !== "/" && !pathPattern.test(path)) {
    throw new LockstepError(
      "invalid",
      `${JSON.stringify(path)} is not a znode's path. Start with "/", and use no empty name, ".", ".." or control character.`,
    );
  }
}

export function checkId(of: "lease" | "transaction", id: string): void {
  if (id.length <= storeLimits.idLength && idPattern.test(id)) return;
  throw new LockstepError("invalid", `A ${of}'s id must have 1 to ${storeLimits.idLength} printable characters.`);
}

function checkWhole(what: string, value: number, least: number): void {
  if (Number.isSafeInteger(value) && value >= least) return;
  throw new LockstepError("invalid", `${what} must be a whole number of at least ${least}, not ${value}.`);
}

export function checkGrant(lease: string, ttlMs: number): void {
  checkId("lease", lease);
  checkWhole("A lease's time in milliseconds", ttlMs, 1);
}

export function checkWatch({ path, depth }: WatchRequest): void {
  checkPath(path);
  if (depth !== Infinity) checkWhole("A watch's depth", depth, 0);
}

/** The width of the number that a sequential create adds. */
export const sequenceDigits = 10;

function checkOperation(operation: Operation): void {
  checkPath(operation.path);
  if (operation.path === "/" && operation.kind !== "check") {
    throw new LockstepError("invalid", "The root znode cannot be created, set or deleted.");
  }
  if (operation.kind === "create") {
    if (operation.sequential) checkPath(operation.path + "0".repeat(sequenceDigits));
    if (operation.lease !== undefined) checkId("lease", operation.lease);
  } else if (operation.version !== undefined) checkWhole("A version", operation.version, 0);
}

export const dataOf = (operation: Operation): Buffer | undefined =>
  operation.kind === "delete" ? undefined : operation.data;

export function checkTransaction({ id, lease, operations }: Transaction): void {
  checkId("transaction", id);
  if (lease !== undefined) checkId("lease", lease);
  if (operations.length > storeLimits.operations) {
    throw new LockstepError("too-large", `A transaction may have at most ${storeLimits.operations} operations.`);
  }
  operations.forEach(checkOperation);
  const bytes = operations.reduce((sum, operation) => sum + (dataOf(operation)?.length ?? 0), 0);
  if (bytes > storeLimits.transactionBytes) {
    throw new LockstepError(
      "too-large",
      `A transaction may carry at most ${storeLimits.transactionBytes} bytes of data, and this one has ${bytes}.`,
    );
  }
}

export type Lane = "overwrites" | "others";

/**
 * Where a transaction's outcome is remembered. Commits are plain overwrites and come in floods, so they have a lane
 * of their own, and cannot push out the outcomes of the transactions that would do most harm if applied twice.
 */
export function laneOf({ operations }: Transaction): Lane {
  const overwrites = operations.every(
    (operation) => operation.kind === "check" || (operation.kind === "set" && operation.version === undefined),
  );
  return overwrites ? "overwrites" : "others";
}

export const closedError = (): LockstepError => new LockstepError("unavailable", "The store is closed.");
