import { handOutRelease, parcelOfPart, takeParcel } from "../engine/exchange.js";
import type { Host } from "../engine/host.js";
import { checkHasRows } from "../engine/load.js";
import { addReports, emptyTally, type OutputPiece, type Report, type Tally } from "../engine/report.js";
import type { Answer, Contribution, MasterRole } from "../engine/roles.js";
import { checkSuperstepLimit } from "../engine/superstep-limit.js";
import { LockstepError } from "../errors.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
import { ranksNamed } from "./collectives.js";
import type { Note, Postings } from "./requests.js";

const shownCalls = 8;

const encodePostings = (postings: Postings): Uint8Array => encodeValue(postings, "postings");

function checkAgreement(superstep: number, notes: readonly Note[]): void {
  const calls = new Map<string, number[]>();
  for (const note of notes) {
    note.calls.forEach((ranks, description) => calls.set(description, [...(calls.get(description) ?? []), ...ranks]));
  }
  if (calls.size === 1) return;
  const deeds = [...calls]
    .map(([description, ranks]) => ({ description, ranks: ranks.sort((a, b) => a - b) }))
    .sort((a, b) => a.ranks[0]! - b.ranks[0]!)
    .map(({ description, ranks }) => `${ranksNamed(ranks)} ${description}`);
  if (deeds.length > shownCalls) deeds.splice(shownCalls, Infinity, `and ${deeds.length - shownCalls} more`);
  throw new LockstepError(
    "invalid",
    `The ranks disagree in superstep ${superstep}: ${deeds.join("; ")}. Every rank must make the same call.`,
  );
}

/** Checks that the ranks agree, and passes on what each thread has for the others. It runs none of the job's code. */
export class PeersMaster implements MasterRole {
  private tally = emptyTally();

  constructor(private readonly host: Host) {}

  start(loadReports: readonly Report[]): Promise<Answer> {
    checkHasRows(loadReports);
    return Promise.resolve(this.release(0, encodePostings({}), addReports(this.tally, loadReports)));
  }

  resume(supersteps: number, position: Uint8Array, tally: Tally): Promise<Answer> {
    this.tally = tally;
    return Promise.resolve(this.release(supersteps, new Uint8Array(position), []));
  }

  async update(superstep: number, { parts, reports }: Contribution): Promise<Answer> {
    const notes = await Promise.all(
      parts.map(async ({ first, value }) => {
        return decodeValue(await takeParcel(this.host.exchange, parcelOfPart(superstep, first, value))) as Note;
      }),
    );
    checkAgreement(superstep, notes);
    const output = addReports(this.tally, reports);
    const { json } = notes[0]!;
    if (json !== undefined) return { kind: "result", json, supersteps: superstep + 1, tally: this.tally, output };

    const all: Record<string, unknown[]> = {};
    for (const { postings } of notes) {
      for (const [name, list] of Object.entries(postings!)) all[name] = (all[name] ?? []).concat(list);
    }
    const { saved }: Postings = all;
    if (!saved) return this.release(superstep + 1, encodePostings(all), output);
    return {
      ...this.release(superstep + 1, encodePostings({}), output),
      position: encodePostings({ saved: saved.sort((a, b) => a.rank - b.rank) }),
      checkpointFiles: saved.flatMap(({ content }) => (content instanceof Uint8Array ? [] : [content])),
    };
  }

  private release(supersteps: number, bytes: Uint8Array, output: OutputPiece[]): Answer & { kind: "release" } {
    checkSuperstepLimit(this.host, supersteps);
    const release = handOutRelease(this.host.exchange, supersteps, bytes);
    return { kind: "release", release, supersteps, tally: this.tally, output };
  }
}
