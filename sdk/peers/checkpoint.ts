import { decodeOwned } from "../engine/decode-owned.js";
import type { Host } from "../engine/host.js";
import { smallPositionBytes } from "../engine/roles.js";
import { decodeValue } from "../values/decode.js";
import { encodeValue } from "../values/encode.js";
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
  encodeValue({ state, records, attachments } satisfies StoredSnapshot, "checkpoint");

export async function readSnapshot(host: Host, { content }: SavedRank): Promise<Snapshot> {
  const stored = content instanceof Uint8Array ? decodeValue(content) : decodeOwned(await host.read(content));
  const { state, records, attachments } = stored as StoredSnapshot;
  // Sending an attachment gives up its buffer, which the state may share.
  const outbox = new Outbox(
    records.slice(),
    attachments.map((bytes) => bytes.slice()),
  );
  return { state, outbox };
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
