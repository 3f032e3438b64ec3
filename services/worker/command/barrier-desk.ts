import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { basename, dirname } from "node:path";
import { barrierOpenReply, barrierPattern } from "../../../sdk/commands/names.js";

const maxRequestLength = 256;

/**
 * Where `lockstep barrier` waits. It sends a barrier's name on a line, and counts as arrived for as long as it stays
 * connected. The keeper passes that on, so the command needs no credentials.
 */
export class BarrierDesk {
  private readonly waiting = new Map<Socket, string>();
  private report: (barriers: string[]) => void = () => undefined;

  static async open(socket: string): Promise<BarrierDesk> {
    const desk = new BarrierDesk();
    // A socket's address may be only about 100 bytes long.
    process.chdir(dirname(socket));
    await once(createServer((client) => desk.serve(client)).listen(`./${basename(socket)}`), "listening");
    return desk;
  }

  /** Calls `report` now and after each change. */
  reportTo(report: (barriers: string[]) => void): void {
    this.report = report;
    this.changed();
  }

  letThrough(barrier: string): void {
    for (const [client, name] of this.waiting) {
      if (name !== barrier) continue;
      this.waiting.delete(client);
      client.end(barrierOpenReply);
    }
    this.changed();
  }

  private changed(): void {
    this.report([...new Set(this.waiting.values())]);
  }

  private serve(client: Socket): void {
    let request = "";
    client.setEncoding("latin1").on("data", (text: string) => {
      request += text;
      if (!request.includes("\n") && request.length <= maxRequestLength) return;
      const name = request.slice(0, -1);
      if (!barrierPattern.test(name)) return void client.destroy();
      this.waiting.set(client, name);
      this.changed();
    });
    client.on("error", () => undefined).on("close", () => this.waiting.delete(client) && this.changed());
  }
}
