import { LockstepError } from "../errors.js";
import type { IterativeJob } from "../iterative.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { toJson } from "../values/json.js";
import { call } from "./call.js";
import { combineAll } from "./combine-tree.js";
import { decodeOwned } from "./decode-owned.js";
import type { Host } from "./host.js";
import { placedCombine } from "./job-failure.js";
import { checkHasRows } from "./load.js";
import { addReports, emptyTally, type OutputPiece, type Report, type Tally } from "./report.js";
import { smallPositionBytes, type Answer, type Contribution, type MasterRole } from "./roles.js";
import { checkSuperstepLimit } from "./superstep-limit.js";

interface Position {
  model: unknown;
  state: unknown;
}

type Encoded = { release: Uint8Array; position: Uint8Array | undefined };

const has = <Key extends string>(value: unknown, key: Key): value is Record<Key, unknown> =>
  typeof value === "object" && value !== null && key in value;

export class IterativeMaster implements MasterRole {
  private tally = emptyTally();
  private live: Position = { model: undefined, state: undefined };
  /** `live`, encoded, where that was cheap or asked for. */
  private position: Uint8Array | undefined;
  private isSmall = true;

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
    this.position = position;
    this.isSmall = position.length <= smallPositionBytes;
    const release = encodeValue(this.live.model, "model");
    return Promise.resolve(this.release(supersteps, { release, position: undefined }, []));
  }

  async update(superstep: number, { parts, reports }: Contribution, wantsPosition: boolean): Promise<Answer> {
    const { job, host, position: before } = this;
    const arrived = parts.flatMap(({ first, count }) => Array.from({ length: count }, (_, offset) => first + offset));
    const inPlace = before !== undefined;
    const { value, report } = await call(
      host,
      { fn: "update", superstep },
      { arrived, inPlace },
      async (ctx, isRepeat) => {
        if (isRepeat) this.live = decodeValue(before!) as Position;
        const subtrees = parts.map((part) => ({ ...part, value: (inPlace ? decodeValue : decodeOwned)(part.value) }));
        const total = await combineAll(subtrees, host.partitions, placedCombine(job.combine, superstep));
        const next = await job.update(total, this.live, ctx);
        return has(next, "result")
          ? toJson(next.result, "result")
          : this.adopt(next, wantsPosition, "{ model }, { model, state } or { result }");
      },
    );
    const output = addReports(this.tally, [...reports, report]);
    if (typeof value !== "string") return this.release(superstep + 1, value, output);
    return { kind: "result", json: value, supersteps: superstep + 1, tally: this.tally, output };
  }

  private adopt(returned: unknown, wantsPosition: boolean, expected: string): Encoded {
    if (!has(returned, "model")) throw new LockstepError("invalid", `It must return ${expected}.`);
    this.live = { model: returned.model, state: has(returned, "state") ? returned.state : undefined };
    const release = encodeValue(this.live.model, "model");
    this.position = this.isSmall || wantsPosition ? encodeValue(this.live, "position") : undefined;
    if (this.position) this.isSmall = this.position.length <= smallPositionBytes;
    return { release, position: this.position };
  }

  private release(supersteps: number, encoded: Encoded, output: OutputPiece[]): Answer {
    checkSuperstepLimit(this.host, supersteps);
    return { kind: "release", ...encoded, supersteps, tally: this.tally, output };
  }
}
