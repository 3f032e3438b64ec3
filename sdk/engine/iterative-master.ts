import { LockstepError } from "../errors.js";
import type { IterativeJob } from "../iterative.js";
import { decodeValue } from "../values/decode.js";
import { encodeExactly, encodeInPlace, encodeValue } from "../values/encode.js";
import { toJson } from "../values/json.js";
import type { Encoded } from "../values/pieces.js";
import { rebuildValue } from "../values/rebuild.js";
import { call } from "./call.js";
import { combineAll, type Subtree } from "./combine-tree.js";
import { decodeCopy, decodeOwned } from "./decode-owned.js";
import { handOutRelease, masterHolder, parcelOfPart } from "./exchange.js";
import type { Host } from "./host.js";
import { placedCombine } from "./job-failure.js";
import { checkHasRows } from "./load.js";
import { bytesOf, combineOperands, follow, planReduction, type Operand } from "./reduction.js";
import { addReports, emptyTally, type OutputPiece, type Report, type Tally } from "./report.js";
import { smallPositionBytes, type Answer, type Contribution, type MasterRole } from "./roles.js";
import { checkSuperstepLimit } from "./superstep-limit.js";

interface Position {
  model: unknown;
  state: unknown;
}

type Adopted = { release: Encoded; position: Uint8Array | undefined };

const has = <Key extends string>(value: unknown, key: Key): value is Record<Key, unknown> =>
  typeof value === "object" && value !== null && key in value;

export class IterativeMaster implements MasterRole {
  private tally = emptyTally();
  private live: Position = { model: undefined, state: undefined };
  /** `live`, encoded, for as long as it is small. */
  private position: Uint8Array | undefined;
  /** Set once the position has too many objects to be rebuilt in every superstep. */
  private isKeptAsReturned = false;

  constructor(
    private readonly job: IterativeJob,
    private readonly host: Host,
  ) {}

  async start(loadReports: readonly Report[]): Promise<Answer> {
    checkHasRows(loadReports);
    const { value, report } = await call(this.host, { fn: "init", superstep: 0 }, {}, async (ctx) =>
      this.adopt(await this.job.init(ctx), true, "{ model } or { model, state }"),
    );
    return this.release(0, value, addReports(this.tally, [...loadReports, report]));
  }

  resume(supersteps: number, position: Uint8Array, tally: Tally): Promise<Answer> {
    this.tally = tally;
    this.live = decodeValue(position) as Position;
    this.keep(position);
    const release = encodeInPlace(this.live.model, "model");
    return Promise.resolve(this.release(supersteps, { release, position: undefined }, []));
  }

  async update(superstep: number, { parts, reports }: Contribution, wantsPosition: boolean): Promise<Answer> {
    const { job, host, position: before } = this;
    const arrived = parts.flatMap(({ first, count }) => Array.from({ length: count }, (_, offset) => first + offset));
    const inPlace = before !== undefined;
    const total = await this.gather(superstep, parts);
    const { value, report } = await call(
      host,
      { fn: "update", superstep },
      { arrived, inPlace },
      async (ctx, isRepeat) => {
        if (isRepeat) this.live = decodeValue(before!) as Position;
        const next = await job.update(inPlace ? decodeCopy(total) : decodeOwned(total), this.live, ctx);
        return has(next, "result")
          ? toJson(next.result, "result")
          : this.adopt(next, wantsPosition, "{ model }, { model, state } or { result }");
      },
    );
    const output = addReports(this.tally, [...reports, report]);
    if (typeof value !== "string") return this.release(superstep + 1, value, output);
    return { kind: "result", json: value, supersteps: superstep + 1, tally: this.tally, output };
  }

  /** The next `update` gets the position in the form in which a recovery would give it, so that none can be noticed. */
  private adopt(returned: unknown, wantsPosition: boolean, expected: string): Adopted {
    if (!has(returned, "model")) throw new LockstepError("invalid", `It must return ${expected}.`);
    const next = { model: returned.model, state: has(returned, "state") ? returned.state : undefined };
    const release = encodeInPlace(next.model, "model");
    const encode = this.isKeptAsReturned ? encodeExactly : encodeValue;
    const position = this.position || wantsPosition ? encode(next, "position") : undefined;
    this.keep(position);
    if (this.isKeptAsReturned) this.live = next;
    else if (this.position) this.live = decodeValue(this.position) as Position;
    else {
      const { value, structureBytes } = rebuildValue(next, "position");
      this.live = value as Position;
      this.isKeptAsReturned = structureBytes > smallPositionBytes;
    }
    return { release, position };
  }

  private keep(position: Uint8Array | undefined): void {
    this.position = position && position.length <= smallPositionBytes ? position : undefined;
  }

  /** The encoded total. */
  private async gather(superstep: number, parts: Subtree<Uint8Array>[]): Promise<Uint8Array> {
    const { exchange, partitions } = this.host;
    const combine = placedCombine(this.job.combine, superstep);
    if (parts.every(({ value }) => value.length > 0)) {
      return bytesOf(await combineAll<Operand>(parts, partitions, (a, b) => combineOperands(combine, a, b)));
    }
    const leaves = parts.map((part) => ({ ...part, value: parcelOfPart(superstep, part.first, part.value) }));
    const recipe = await planReduction(exchange, superstep, leaves, partitions, masterHolder, exchange!.isNear);
    return follow(exchange, recipe, combine);
  }

  private release(supersteps: number, adopted: Adopted, output: OutputPiece[]): Answer {
    checkSuperstepLimit(this.host, supersteps);
    const release = handOutRelease(this.host.exchange, supersteps, adopted.release);
    return { kind: "release", release, position: adopted.position, supersteps, tally: this.tally, output };
  }
}
