import { afterBreak, brokenQuotesError, State, walk, type Grammar } from "./grammar.js";
import { blockBytes, peek, readChunks, type TextFile } from "./text-file.js";

const firstLookbackBytes = 4096;
const anyState = [State.cellStart, State.plain, State.quoted, State.quote, State.closed];

/**
 * Finds where records start in the middle of one file, without reading it from the top.
 *
 * Whether an offset lies inside quotes is found by following every possible state through the bytes before it. A
 * state drops out when it breaks the grammar or the record size limit, which the true one never does in a valid file,
 * so a sole survivor is exact. In an invalid file it may be wrong, but the slice that holds the first error starts
 * at the right place, and fails.
 */
export class RecordFinder {
  /** The states found so far, by ascending offset. With them, an ambiguous file is not read from the top again. */
  private readonly known: { readonly offset: number; readonly state: number }[];

  constructor(
    readonly grammar: Grammar,
    /** Where the first record starts. */
    readonly dataStart: number,
  ) {
    this.known = [{ offset: dataStart, state: State.cellStart }];
  }

  /** The offset of the first record that starts in the range, if one does. */
  async firstIn(text: TextFile, start: number, end: number): Promise<number | undefined> {
    if (start <= this.dataStart) return this.dataStart < end ? this.dataStart : undefined;
    let offset = start - 1;
    let state = this.grammar.hasQuotes ? await this.stateAt(text, offset) : State.plain;
    for await (const chunk of readChunks(text, offset, end - 1, firstLookbackBytes)) {
      const step = walk(this.grammar, state, chunk, 0);
      if (step.lastEnd >= 0) {
        const lineBreak = offset + step.lastEnd;
        const first = lineBreak + afterBreak(await peek(text, lineBreak, 2), 0);
        return first < end ? first : undefined;
      }
      if (step.state === State.broken) throw brokenQuotesError().atOffset(offset);
      state = step.state;
      offset += chunk.length;
    }
    return undefined;
  }

  private async stateAt(text: TextFile, offset: number): Promise<number> {
    const nearestIndex = (): number => this.known.findLastIndex((known) => known.offset <= offset);
    const nearest = this.known[nearestIndex()]!;
    for (
      let lookbackBytes = firstLookbackBytes;
      ;
      lookbackBytes = Math.max(4 * lookbackBytes, text.longestRecordBytes + 1)
    ) {
      const from = Math.max(nearest.offset, offset - lookbackBytes);
      const states = await this.follow(text, from === nearest.offset ? [nearest.state] : anyState, from, offset);
      if (states.length === 0) throw brokenQuotesError().atOffset(offset);
      if (states.length > 1) continue;
      this.known.splice(nearestIndex() + 1, 0, { offset, state: states[0]! });
      return states[0]!;
    }
  }

  private async follow(text: TextFile, states: readonly number[], start: number, end: number): Promise<number[]> {
    let recordBytesByState = new Map(states.map((state) => [state, 0]));
    for await (const chunk of readChunks(text, start, end, blockBytes)) {
      const survivors = new Map<number, number>();
      for (const [from, before] of recordBytesByState) {
        const { state, lastEnd } = walk(this.grammar, from, chunk);
        const recordBytes = lastEnd < 0 ? before + chunk.length : chunk.length - lastEnd - 1;
        if (state === State.broken || recordBytes > text.longestRecordBytes) continue;
        survivors.set(state, Math.min(recordBytes, survivors.get(state) ?? Infinity));
      }
      recordBytesByState = survivors;
    }
    return [...recordBytesByState.keys()];
  }
}
