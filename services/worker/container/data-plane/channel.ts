import type { OnReadOpts, Socket } from "node:net";
import { LockstepError, messageOf } from "../../../../sdk/errors.js";
import { formatDuration } from "../../../../sdk/quantities.js";
import { maxEncodedBytes } from "../../../../sdk/values/format.js";
import { frame } from "../../../../sdk/rpc/frames.js";
import { MemoryFile, pathTo, type FileAddress } from "./memory-file.js";
import { gone, type Item } from "./shelf.js";
import { connectTcp, connectUnix, type Endpoint } from "./sockets.js";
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

const stranger = "what answered there is not that container";

/** One connection to another container. It carries one pull at a time, and reads each value into its final place. */
export class Channel {
  private socket!: Socket;
  private readonly reply = Buffer.alloc(replyBytes);
  private replyFilled = 0;
  private acceptsFile = false;
  private current: Pull | undefined;
  /** Set until the pass has been answered. */
  private greeting:
    { resolve(unixSocket: FileAddress | undefined): void; reject(error: LockstepError): void } | undefined;

  /** Dials over TCP, and moves to the source's Unix socket if that can be reached from here. Rejects as "unavailable". */
  static async open(source: Source): Promise<Channel> {
    const remote = new Channel();
    const unixSocket = await remote.connect(source, (onread) => connectTcp(source, onread));
    const path = source.usesUnixSocket && unixSocket ? pathTo(unixSocket) : undefined;
    if (path === undefined) return remote;
    const local = new Channel();
    try {
      await local.connect(source, (onread) => connectUnix(path, onread));
    } catch {
      // On another machine the same numbers may lead to another container's socket, which refuses the pass.
      return remote;
    }
    local.acceptsFile = true;
    remote.close(gone());
    return local;
  }

  /** Resolves once the pass has been accepted, to the source's Unix socket if it has one. */
  private connect({ pass, silenceMs }: Source, dial: (onread: OnReadOpts) => Socket): Promise<FileAddress | undefined> {
    const callback = (length: number): boolean => {
      this.read(length);
      return true;
    };
    return new Promise((resolve, reject) => {
      this.greeting = { resolve, reject };
      this.socket = dial({ buffer: () => this.room(), callback });
      this.socket
        .setTimeout(silenceMs, () => this.close(unavailable(`it was silent for ${formatDuration(silenceMs)}`)))
        .on("error", (error) => this.close(unavailable(messageOf(error))))
        .on("close", () => this.close(unavailable("it closed the connection")))
        .write(frame(pass));
    });
  }

  get isOpen(): boolean {
    return !this.socket.destroyed;
  }

  /** Fills the rest of `item`. Rejects as "not-found" if the value is gone at either end, or else as "unavailable". */
  pull(wish: Wish, item: Item, isShared: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      if (item.signal.aborted) return reject(gone());
      if (!this.isOpen) return reject(unavailable("it closed the connection"));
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
    this.greeting?.reject(error);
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
    if (!current && !this.greeting) return void this.socket.destroy();
    if (current?.isInBody) {
      current.item.grow(length);
      return current.item.isWhole ? this.finish(current) : undefined;
    }
    this.replyFilled = (this.replyFilled + length) % replyBytes;
    if (this.replyFilled > 0) return;
    if (current) this.heed(decodeReply(this.reply), current);
    else this.greet(decodeReply(this.reply));
  }

  private greet(reply: Reply): void {
    if (reply === Reply.refused) return this.close(unavailable("it refused this job's token"));
    if (typeof reply === "number" && reply !== Reply.welcome) return this.close(unavailable(stranger));
    this.greeting!.resolve(typeof reply === "number" ? undefined : reply);
    this.greeting = undefined;
  }

  private heed(reply: Reply, pull: Pull): void {
    if (typeof reply !== "number" && this.acceptsFile) return this.openFile(reply, pull);
    if (reply === Reply.waiting) return;
    if (reply === Reply.gone) return pull.settle(gone());
    const isSize = typeof reply === "number" && Number.isInteger(reply) && reply > 0 && reply <= maxEncodedBytes;
    if (!isSize || reply !== (pull.item.bytes?.length ?? reply)) {
      return this.close(unavailable(stranger));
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
