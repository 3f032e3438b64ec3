import type { Arrival } from "../../../proto/generated/index.js";
import type { Job, Temper } from "../job.js";
import { callsIn, fromBytes, partOf, type Position } from "../program.js";
import { Violation } from "./violation.js";

export const failedInARow = /^The job failed 4 times in a row/;
export const lostInARow = /^The job failed 5 times in a row .* Set --memory/;
export const superstepOverdue = /^Superstep \d+ passed its 2s deadline waiting for (partitions? \d|the master)/;

/** The error with which each kind of job that cannot succeed must end. */
export const diagnoses: Partial<Record<Temper, RegExp>> = {
  crashing: /^The job failed 4 times in a row .* was ended by SIGKILL\. It.* memory limit/,
  ruinous: /^The job failed 5 times in a row .* Set --memory to what it needs\.$/,
  stillborn: /^The job failed 4 times in a row before its first superstep\. Container .* was ended by SIGKILL/,
  retrying: /^The job failed 4 times in a row .*It asked to\./,
  throwing: /^It threw\.$/,
  hanging: /^Superstep \d+ passed its 2s deadline waiting for partitions? \d/,
  misconfigured: /could not start: a secret is missing\.$/,
  oversized: /^The job passed its 4s deadline\. \w/,
};

export function checkPosition(what: string, position: Position | undefined, expected: Position): void {
  const { supersteps, model, calls } = expected;
  if (position?.supersteps === supersteps && position.model === model && position.calls === calls) return;
  throw new Violation(
    "same bits",
    `${what} is ${JSON.stringify(position)}, and without faults ${JSON.stringify(expected)}.`,
  );
}

/** Not even a partial barrier goes on before every partition is loaded. */
export function checkLoaded({ id, spec }: Job, delivery: Arrival): void {
  if (callsIn(delivery) === spec.partitions) return;
  throw new Violation("same bits", `${id} begins after ${callsIn(delivery)} loads of ${spec.partitions} partitions.`);
}

/** Also under a partial barrier, an update gets a quorum of this superstep's parts, each once and in order. */
export function checkParts({ id, spec }: Job, { supersteps, model }: Position, delivery: Arrival): void {
  const { superstep, parts } = delivery;
  const isSound =
    superstep === supersteps &&
    parts.length >= (spec.quorum || 1) * spec.partitions - 1e-9 &&
    parts.length === callsIn(delivery) &&
    parts.every(
      ({ first, value }, index) =>
        fromBytes(value) === partOf(model, superstep, first) && first > (parts[index - 1]?.first ?? -1),
    );
  if (isSound) return;
  const given = `partitions ${parts.map(({ first }) => first)} as superstep ${superstep}`;
  throw new Violation("same bits", `In superstep ${supersteps}, the master of ${id} got ${given}, or a stale part.`);
}
