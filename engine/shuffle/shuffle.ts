// `--partition-by`. The input is cut into a few sources, each of which one thread scatters into runs in storage. A
// partition is then its cells of all runs, in the order of the input. Runs outlast epochs, so a recovery only reads.
import { crc32 } from "node:zlib";
import type { Clock } from "../../base/clock.js";
import { hasCode, LockstepError } from "../../base/errors.js";
import { defaultPartitionCount, splitInput, type ColumnBlock, type Slice } from "../../io/input/files/split.js";
import { spellingsOf } from "../../io/input/open-partition.js";
import type { Input } from "../../io/input/records/file-reader.js";
import type { LargeKey } from "../../proto/generated/index.js";
import { damagedError, prepareOnce, readPrepared, type PreparedFiles } from "../runtime/prepared.js";
import { largeKeyAmong, type KeyCounts } from "./keys.js";
import { blocksIn, type RunIndex } from "./runs.js";
import { scatter, type Scattered, type ShuffleSettings } from "./scatter.js";

/** More sources let more threads scatter, and give each partition more and smaller cells to read. */
const minSourceBytes = 8 * 2 ** 20;
/** What a thread reads ahead for its next partitions, over all runs. */
const readAheadBytes = 16 * 2 ** 20;
const longestPollMs = 500;

function sourcesOf({ input: { files }, partitions }: ShuffleSettings): Slice[][] {
  const totalBytes = files.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
  const count = Math.max(defaultPartitionCount(files), Math.min(partitions, Math.floor(totalBytes / minSourceBytes)));
  return splitInput(files, count);
}

/** Reads the cells of one run. Those of neighbouring partitions come with one request. */
class RunReader {
  /** The end of the last cell that this thread wants. */
  wantedEnd = 0;
  aheadBytes = 0;
  private window: { start: number; bytes: Buffer } | undefined;

  constructor(
    private readonly files: PreparedFiles,
    private readonly name: string,
  ) {}

  async *blocks(start: number, end: number, checksum: number): AsyncGenerator<Buffer | ColumnBlock> {
    let { window } = this;
    if (!window || start < window.start || end > window.start + window.bytes.length) {
      const until = Math.max(end, Math.min(this.wantedEnd, start + this.aheadBytes));
      window = { start, bytes: await this.files.readRange(this.name, start, until) };
    }
    this.window = end < window.start + window.bytes.length ? window : undefined;
    const cell = window.bytes.subarray(start - window.start, end - window.start);
    if (crc32(cell) !== checksum) throw damagedError(this.name);
    yield* blocksIn(cell);
  }
}

/** What a thread needs to load some partitions. */
export interface Shuffled {
  readonly slices: ReadonlyMap<number, Slice[]>;
  /** These two are about the input as a whole. */
  readonly warnings: readonly string[];
  readonly largeKey: LargeKey | undefined;
}

/** Adds the cells of a run to the slices of the partitions that `slices` has. */
function addRun(slices: Shuffled["slices"], run: RunIndex, reader: RunReader): void {
  let end = 0;
  run.sizes.forEach((size, cell) => {
    const start = end;
    end += size;
    const own = slices.get(Math.floor(cell / run.slices.length));
    if (!own || size === 0) return;
    const blocks = reader.blocks.bind(reader, start, end, run.checksums[cell]!);
    own.push({ ...run.slices[cell % run.slices.length]!, copied: { rows: run.rows[cell]!, blocks } });
    reader.wantedEnd = end;
  });
}

/** Storage announces nothing, so it is asked. The source is some thread's work for as long as this epoch lasts. */
async function waitForSource(files: PreparedFiles, name: string, clock: Clock): Promise<Scattered> {
  for (let waitedMs = 0; ;) {
    const stored = await readPrepared<Scattered>(files, name);
    if (stored) return stored.value;
    const pauseMs = Math.min(2 + waitedMs / 10, longestPollMs);
    await clock.sleep(pauseMs);
    waitedMs += pauseMs;
  }
}

/** The input's own spelling of the column that `--partition-by` names. */
export async function findKeyColumn(input: Input, given: string): Promise<string> {
  const [column] = await spellingsOf(input, [given]).catch((cause: unknown) => {
    throw hasCode(cause, "invalid") ? new LockstepError("invalid", `--partition-by: ${cause.message}`) : cause;
  });
  return column!;
}

/** Scatters the sources that go with the partitions `wanted`, and waits until the job's other threads have done so. */
export async function shuffle(given: ShuffleSettings, wanted: readonly number[], clock: Clock): Promise<Shuffled> {
  const { input, partitions, files } = given;
  const settings = { ...given, column: await findKeyColumn(input, given.column) };
  const sources = sourcesOf(settings).map((slices, at) => ({ slices, name: `source-${at}` }));
  const slices = new Map(wanted.map((partition): [number, Slice[]] => [partition, []]));
  const own = sources.filter((_, at) => slices.has(Math.floor((at * partitions) / sources.length)));
  async function scatterRest(): Promise<void> {
    while (own.length > 0) {
      const { name, slices } = own.shift()!;
      await prepareOnce(files, name, input, () => scatter(settings, slices, name));
    }
  }
  // One source is read while another is being stored.
  await Promise.all([scatterRest(), scatterRest()]);

  const readers: RunReader[] = [];
  const counts: KeyCounts[] = [];
  const warnings: string[] = [];
  for (const { name } of sources) {
    const scattered = await waitForSource(files, name, clock);
    for (const run of scattered.runs) {
      readers.push(new RunReader(files, run.name));
      addRun(slices, run, readers.at(-1)!);
    }
    counts.push(scattered.keys);
    warnings.push(...scattered.warnings);
  }
  for (const reader of readers) reader.aheadBytes = Math.floor(readAheadBytes / readers.length);
  return { slices, warnings, largeKey: largeKeyAmong(counts, settings.column, partitions) };
}
