import { randomBytes } from "node:crypto";

/** The source of a process's names and jitter. A job's own random numbers come from its seed, and never from here. */
export interface Random {
  /** At least 0, and less than 1. */
  fraction(): number;
  /** Two hexadecimal digits for each byte. They are fit for a secret. */
  hex(bytes: number): string;
}

export const systemRandom: Random = {
  fraction: () => Math.random(),
  hex: (bytes) => randomBytes(bytes).toString("hex"),
};
