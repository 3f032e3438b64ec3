// Work of a known length. It waits, so that it takes as long on a busy machine as on an idle one.
import { pbkdf2Sync } from "node:crypto";

const cell = new Int32Array(new SharedArrayBuffer(4));

export const pause = (ms = 0) => void (ms > 0 && Atomics.wait(cell, 0, 0, ms));

export const ways = {
  wait: pause,
  /** It makes no progress while its process is stopped. */
  ticks(ms) {
    for (let doneMs = 0; doneMs < ms; doneMs += 2) pause(2);
  },
  /** About that long on an idle core. */
  hash: (ms) => void pbkdf2Sync("", "", Math.ceil(3_000 * ms), 32, "sha256"),
};
