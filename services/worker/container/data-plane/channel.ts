import type { Socket } from "node:net";
import { LockstepError, messageOf } from "../../../../sdk/errors.js";
import { formatDuration } from "../../../../sdk/quantities.js";
import { maxEncodedBytes } from "../../../../sdk/values/format.js";
import { frame } from "../../../common/frames.js";
import { MemoryFile, type FileAddress } from "./memory-file.js";
import { gone, type Item } from "./shelf.js";
import { dial, isLocal, type Endpoint } from "./sockets.js";
import { declineFrame, decodeReply, receiptFrame, Reply, replyBytes, requestFrame, type Wish } from "./wire.js";

export interface Source extends Endpoint {
  readonly pass: Buffer;
  /** A connection that is silent for this long is closed, whether or not it is in use. */
  readonly silenceMs: number;
}

interface Pull {
  readonly wish: Wish;
  readonly item: Item;
  readonly isShared: boolean;
  readonly settle: (error?: LockstepError) => void;
  isInBody: boolean;
}

const unavailable = (cause: string): LockstepError => new LockstepError("unavailable", cause);

/** One connection to another container. It carries one pull at a time, and reads each value into its final place. */
export class Channel {
  private socket!: Socket;
  private readonly reply = Buffer.alloc(replyBytes);
  private replyFilled = 0;
  private acceptsFile = false;
  private current: Pull | undefined;

  /** Rejects as "unavailable". */
  static async open(source: Source): Promise<Channel> {
    const { pass, silenceMs } = source;
    const silent = `it was silent for ${formatDuration(silenceMs)}`;
    const channel = new Channel();
    const onread = { buffer: () => channel.room(), callback: (length: number) => (channel.read(length), true) };
    const deadline = AbortSignal.timeout(Math.ceil(silenceMs));
    channel.socket = await dial(source, onread, deadline).catch((error: unknown) => {
      throw unavailable(deadline.aborted ? silent : messageOf(error));
    });
    channel.socket
      .setTimeout(silenceMs, () => channel.close(unavailable(silent)))
      .on("error", (error) => channel.close(unavailable(error.message)))
      .on("close", () => channel.close(unavailable("it closed the connection")))
      .write(frame(pass));
    channel.acceptsFile = isLocal(channel.socket);
    return channel;
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  /** Fills the rest of `item`. Rejects as "not-found" if the value is gone at either end, or else as "unavailable". */
  pull(wish: Wish, item: Item, isShared: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      if (item.signal.aborted) return reject(gone());
      const abandon = (): void => this.close(gone());
      const settle = (error?: LockstepError): void => {
        this.current = undefined;
        item.signal.removeEventListener("abort", abandon);
        if (error) reject(error);
        else resolve();
      };
      item.signal.addEventListener("abort", abandon);
      this.ask((this.current = { wish, item, isShared, settle, isInBody: false }));
    });
  }

  close(error: LockstepError): void {
    this.socket.destroy();
    this.current?.settle(error);
  }

  private ask({ wish, item }: Pull): void {
    this.socket.write(requestFrame({ ...wish, acceptsFile: this.acceptsFile && !item.bytes, offset: item.filled }));
  }

  private finish(pull: Pull): void {
    this.socket.write(receiptFrame);
    pull.settle();
  }

  /** Where the next bytes go. */
  private room(): Uint8Array {
    const { current } = this;
    return current?.isInBody
      ? current.item.bytes!.subarray(current.item.filled)
      : this.reply.subarray(this.replyFilled);
  }

  private read(length: number): void {
    const { current } = this;
    if (!current) return void this.socket.destroy();
    if (current.isInBody) {
      current.item.grow(length);
      return current.item.isWhole ? this.finish(current) : undefined;
    }
    this.replyFilled = (this.replyFilled + length) % replyBytes;
    if (this.replyFilled === 0) this.heed(decodeReply(this.reply), current);
  }

  private heed(reply: Reply, pull: Pull): void {
    if (typeof reply !== "number" && this.acceptsFile) return this.openFile(reply, pull);
    if (reply === Reply.waiting) return;
    if (reply === Reply.gone) return pull.settle(gone());
    if (reply === Reply.refused) return this.close(unavailable("it refused this job's token"));
    const isSize = typeof reply === "number" && Number.isInteger(reply) && reply > 0 && reply <= maxEncodedBytes;
    if (!isSize || reply !== (pull.item.bytes?.length ?? reply)) {
      return this.close(unavailable("what answered there is not that container"));
    }
    pull.item.expect(reply, pull.isShared);
    pull.isInBody = true;
  }

  private openFile(address: FileAddress, pull: Pull): void {
    const file = MemoryFile.open(address);
    if (file) {
      pull.item.putFile(file);
      return this.finish(pull);
    }
    this.acceptsFile = false;
    this.socket.write(declineFrame);
    this.ask(pull);
  }
}
