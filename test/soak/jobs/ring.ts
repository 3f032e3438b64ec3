// A peers job that is slow to import, starts a daemon, passes bytes around and checkpoints them.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { peers } from "lockstep";

await delay(300);

export default peers({
  load(_partition, { params }) {
    appendFileSync(params.daemons, execFileSync("setsid", ["sh", "-c", "sleep 3600 >/dev/null 2>&1 & echo $!"]));
  },
  async run(peer) {
    let { round, bytes } = peer.restored ?? { round: 0, bytes: Buffer.from([peer.rank]) };
    while (round < 400) {
      const root = round % peer.size;
      const large = await peer.broadcast(root, peer.rank === root ? Buffer.alloc(200_000, bytes) : undefined);
      bytes = createHash("sha256").update(bytes.toString("hex")).update(large).digest();
      peer.write({ round, digest: bytes.toString("hex") });
      if (++round % 20 === 0) await peer.checkpoint({ round, bytes });
    }
    return peer.allGather(bytes.toString("hex"));
  },
});
