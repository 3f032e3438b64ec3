import type { Host } from "./host.js";
import type { OutputPiece } from "./report.js";

/** Output up to this size rides the barrier with its call's report, and shares a file with its commit's. */
const inlineBytes = 8 * 1024;
const chunkLength = 4 * 1024 * 1024;

/** Gathers one call's output. Large pieces go to storage while the call goes on. */
export class OutputBuffer {
  private readonly pieces: Promise<OutputPiece>[] = [];
  private lines = "";
  private inlineLeft = inlineBytes;

  constructor(
    private readonly host: Host,
    private readonly partition: number | undefined,
  ) {}

  write(json: string): void {
    this.lines += `${json}\n`;
    if (this.lines.length >= chunkLength) this.flushLines();
  }

  /** `bytes` must be the buffer's own. */
  save(name: string, bytes: Uint8Array): void {
    this.add(name, bytes);
  }

  close(): Promise<OutputPiece[]> {
    this.flushLines();
    return Promise.all(this.pieces);
  }

  private flushLines(): void {
    if (this.lines !== "") this.add(undefined, new TextEncoder().encode(this.lines));
    this.lines = "";
  }

  private add(name: string | undefined, bytes: Uint8Array): void {
    const isSmall = bytes.length <= this.inlineLeft;
    if (isSmall) this.inlineLeft -= bytes.length;
    const stored = isSmall ? Promise.resolve(bytes) : this.host.store(bytes);
    const piece = stored.then((content) => ({ partition: this.partition, name, content }));
    // `close` reports a failed store. A try that is dropped is never closed.
    piece.catch(() => undefined);
    this.pieces.push(piece);
  }
}
