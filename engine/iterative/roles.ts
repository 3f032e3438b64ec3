// One superstep of an iterative job. Each thread runs `compute` for its partitions and combines neighbouring parts. The
// master combines the rest, runs `update`, and releases the next model or returns the result.
import { LockstepError } from "../../base/errors.js";
import { runPartitionHooks } from "../interceptors/hooks.js";
import { call } from "../runtime/call.js";
import { Reduction, type Subtree } from "../runtime/combine-tree.js";
import { largeValueBytes, releaseRef, sendPart, type ValueRef } from "../runtime/exchange.js";
import type { Host } from "../runtime/host.js";
import { abandoned } from "../runtime/job-failure.js";
import { andThen } from "../runtime/maybe-async.js";
import type { Report, Tally } from "../runtime/report.js";
import {
  MasterRole,
  PartitionRole,
  smallSnapshotBytes,
  type Contribution,
  type MasterAnswer,
} from "../runtime/roles.js";
import type { Encoded } from "../values/buffers.js";
import { decodeCopy, decodeOwned, decodeValue, minSharedBytes } from "../values/decode.js";
import { encodeExactly, encodeInPlace, encodeValue, rebuildValue } from "../values/encode.js";
import { toJson } from "../values/json.js";
import { watchValue, type IsUnchanged } from "../values/watch.js";
import { isTrusted, type IterativeJob } from "./definition.js";

/** Below this size, decoding the model again costs less than checking whether it has changed. */
const minWatchedBytes = 1024;

const coding = <Value>(host: Host, work: () => Value): Value => (host.timeCoding ? host.timeCoding(work) : work());

/**
 * Gives each call of `compute` on a thread the model as the master sent it, even if an earlier call changed its copy.
 * One decoded copy is reused for as long as nothing changes it.
 */
class ModelCopies {
  private model: unknown;
  private isUnchanged: IsUnchanged | undefined;
  private isConsumed = false;

  /**
   * Without `fetchAgain`, `encoded` is never changed, so threads may share it. With it, the last call takes over the
   * memory of `encoded` to save a copy, and a retry of that call fetches the bytes again.
   */
  constructor(
    private encoded: Uint8Array,
    private readonly staysUnchanged: boolean,
    private readonly fetchAgain?: () => Promise<Uint8Array>,
  ) {}

  /** Must be called before a `compute` is tried again. */
  async beforeRepeat(): Promise<void> {
    if (this.isConsumed) this.encoded = await this.fetchAgain!();
  }

  /** Returns the model for one call. `isLast` says that no further call is expected. */
  next(isLast: boolean): unknown {
    if (this.isUnchanged?.()) return this.model;
    const { encoded } = this;
    this.isConsumed = isLast && this.fetchAgain !== undefined;
    this.model = this.isConsumed ? decodeOwned(encoded) : decodeCopy(encoded);
    if (this.staysUnchanged) {
      this.isUnchanged = () => true;
      return this.model;
    }
    const originalOf = ({ byteOffset, byteLength }: ArrayBufferView): Uint8Array =>
      encoded.subarray(byteOffset, byteOffset + byteLength);
    this.isUnchanged =
      isLast || encoded.length < minWatchedBytes
        ? undefined
        : watchValue(this.model, encoded.length >= minSharedBytes ? originalOf : undefined);
    return this.model;
  }
}

export class IterativePartitions extends PartitionRole<IterativeJob> {
  async step(superstep: number, release: Uint8Array): Promise<Contribution> {
    const { job, host } = this;
    const { exchange } = host;
    const canFetchAgain = exchange?.isNear && release.length >= largeValueBytes;
    const models = new ModelCopies(
      release,
      isTrusted(job),
      canFetchAgain ? () => exchange.receive(releaseRef(superstep)) : undefined,
    );
    let reduction: Reduction | undefined;
    const reports: Report[] = [];
    const parts: Subtree<Uint8Array>[] = [];
    const send = (first: number, bytes: Encoded): Uint8Array =>
      sendPart(exchange, superstep, first, bytes, exchange?.largeBytes);

    for (let at = 0; at < this.partitions.length; at++) {
      const { index, data, cache } = this.partitions[at]!;
      if (!this.isWanted(superstep)) throw abandoned();
      if (host.interceptors)
        reports.push(...(await runPartitionHooks(host, "beforeSuperstep", { index, cache }, superstep)));
      const isLastOnThread = at === this.partitions.length - 1;
      // A partition with no neighbour on this thread has nothing to be combined with here, so its part is sent at once.
      const isAlone =
        (at === 0 || this.partitions[at - 1]!.index !== index - 1) &&
        (isLastOnThread || this.partitions[at + 1]!.index !== index + 1);
      // An untrusted job's part is encoded at once, even if it is combined on this thread. It then shares no memory
      // with the model, the data or another part, and `combine` gets the same values under every placement.
      const takePart = (part: unknown): Uint8Array | { value: unknown } => {
        if (isAlone) return send(index, encodeInPlace(part, "part"));
        return isTrusted(job) ? { value: part } : encodeValue(part, "part");
      };
      const { value, report } = await call(
        host,
        { fn: "compute", partition: index, superstep },
        { cache, isLastOnThread },
        (ctx, isRepeat) =>
          andThen(isRepeat ? models.beforeRepeat() : undefined, () => {
            const model = coding(host, () => models.next(isLastOnThread));
            return andThen(job.compute(data, model, ctx), (part) => coding(host, () => takePart(part)));
          }),
      );
      if (report) reports.push(report);
      if (host.interceptors)
        reports.push(...(await runPartitionHooks(host, "afterSuperstep", { index, cache }, superstep)));
      if (isAlone) parts.push({ first: index, count: 1, value: value as Uint8Array });
      else {
        reduction ??= new Reduction(exchange, host.partitions, job.combine, superstep, isTrusted(job));
        await reduction.add({ first: index, count: 1, value });
      }
    }

    if (!reduction) return { parts, reports };
    parts.push(...reduction.takeSubtrees(send));
    return { parts: parts.sort((a, b) => a.first - b.first), reports };
  }

  override assist(ref: ValueRef): Promise<void> {
    const { job, host } = this;
    return new Reduction(host.exchange, host.partitions, job.combine, ref.superstep, isTrusted(job)).offer(ref);
  }
}

type Position = Parameters<IterativeJob["update"]>[1];

const has = <Key extends string>(value: unknown, key: Key): value is Record<Key, unknown> =>
  typeof value === "object" && value !== null && key in value;

export class IterativeMaster extends MasterRole<IterativeJob> {
  override position: Position = { model: undefined, state: undefined };
  /** The encoded `position`, for as long as it is small. It lets `update` be tried again without a new epoch. */
  private snapshot: Uint8Array | undefined;
  /** Set for a trusted job, and once the position has too many objects to be rebuilt in every superstep. */
  private isKeptAsReturned = isTrusted(this.job);

  protected async begin(loadReports: readonly Report[]): Promise<MasterAnswer> {
    const { value, report } = await call(this.host, { fn: "init", superstep: 0 }, {}, async (ctx) =>
      this.advance(await this.job.init(ctx), true, "{ model } or { model, state }"),
    );
    return this.release(0, [...loadReports, report], value.model, value.snapshot);
  }

  resume(supersteps: number, snapshot: Uint8Array, tally: Tally): Promise<MasterAnswer> {
    this.tally = tally;
    this.position = decodeValue(snapshot) as Position;
    this.keepIfSmall(snapshot);
    const model = isTrusted(this.job) ? this.job.catchUp(this.position) : this.position.model;
    return Promise.resolve(this.release(supersteps, [], encodeInPlace(model, "model")));
  }

  async update(superstep: number, { parts, reports }: Contribution, wantsSnapshot: boolean): Promise<MasterAnswer> {
    const { job, host, snapshot: before } = this;
    const arrived: number[] = [];
    for (const { first, count } of parts) for (let index = first; index < first + count; index++) arrived.push(index);
    const canRetry = before !== undefined;
    const reduction = new Reduction(host.exchange, host.partitions, job.combine, superstep, isTrusted(job));
    const total = await reduction.total(parts);
    const { value, report } = await call(host, { fn: "update", superstep }, { arrived, canRetry }, (ctx, isRepeat) => {
      if (isRepeat) this.position = decodeValue(before!) as Position;
      const decoded = coding(host, () => (canRetry ? decodeCopy(total) : decodeOwned(total)));
      return andThen(job.update(decoded, this.position, ctx), (next) =>
        has(next, "result")
          ? toJson(next.result, "result")
          : coding(host, () => this.advance(next, wantsSnapshot, "{ model }, { model, state } or { result }")),
      );
    });
    if (typeof value === "string") return this.result(superstep + 1, [...reports, report], value);
    return this.release(superstep + 1, [...reports, report], value.model, value.snapshot);
  }

  /**
   * Takes what `init` or `update` returned as the new position. The next `update` gets it in the form that decoding a
   * snapshot would give, so that a job cannot notice a recovery. It returns the encoded model for the partitions, and
   * the encoded position for a commit, if one was taken.
   */
  private advance(
    returned: unknown,
    wantsSnapshot: boolean,
    expected: string,
  ): { model: Encoded; snapshot?: Uint8Array } {
    if (!has(returned, "model")) throw new LockstepError("invalid", `It must return ${expected}.`);
    const next = { model: returned.model, state: has(returned, "state") ? returned.state : undefined };
    const model = encodeInPlace(next.model, "model");
    const encode = this.isKeptAsReturned ? encodeExactly : encodeValue;
    const snapshot = this.snapshot || wantsSnapshot ? encode(next, "position") : undefined;
    this.keepIfSmall(snapshot);
    if (this.isKeptAsReturned) this.position = next;
    else if (this.snapshot) this.position = decodeValue(this.snapshot) as Position;
    else {
      const { value, structureBytes } = rebuildValue(next, "position");
      this.position = value as Position;
      this.isKeptAsReturned = structureBytes > smallSnapshotBytes;
    }
    return { model, snapshot };
  }

  private keepIfSmall(snapshot: Uint8Array | undefined): void {
    this.snapshot = snapshot && snapshot.length <= smallSnapshotBytes ? snapshot : undefined;
  }
}
