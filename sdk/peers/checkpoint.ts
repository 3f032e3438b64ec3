import type { Host } from "../engine/host.js";
import { smallPositionBytes } from "../engine/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeExactly } from "../values/encode.js";
import { Outbox } from "./outbox.js";
import type { CheckpointRequest, Departure, SavedRank } from "./requests.js";

/** What a rank starts from. */
export interface Snapshot {
  readonly state: unknown;
  readonly outbox: Outbox;
}

interface StoredSnapshot {
  readonly state: unknown;
  readonly records: Uint8Array;
  readonly attachments: Uint8Array[];
}

export const encodeSnapshot = ({ state, outbox: { records, attachments } }: Snapshot): Uint8Array =>
  encodeExactly({ state, records, attachments } satisfies StoredSnapshot, "checkpoint");

export async function readSnapshot(host: Host, { content }: SavedRank): Promise<Snapshot> {
  // Each typed array gets a buffer of its own, as one that the job had made itself would have.
  const stored = decodeValue(content instanceof Uint8Array ? content : await host.read(content));
  const { state, records, attachments } = stored as StoredSnapshot;
  return { state, outbox: new Outbox(records, attachments) };
}

/** Puts each rank's snapshot into storage, unless it is small enough for those of all ranks to fit the commit itself. */
export async function departCheckpoint(requests: readonly CheckpointRequest[], host: Host): Promise<Departure> {
  const inlineBytes = Math.max(256, smallPositionBytes / 2 / host.partitions);
  const saved = await Promise.all(
    requests.map(async ({ rank, bytes }) => ({
      rank,
      content: bytes.length <= inlineBytes ? bytes : await host.store(bytes),
    })),
  );
  return { postings: { saved }, arrive: nothingToCollect };
}

const nothingToCollect: Departure["arrive"] = () => Promise.resolve(() => undefined);
