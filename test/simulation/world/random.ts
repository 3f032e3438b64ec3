import type { Random } from "../../../base/random.js";

/** The only source of chance in a simulation (mulberry32). */
export class SeededRandom implements Random {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed ^ (seed >>> 15), 0x9e3779b1);
  }

  fraction(): number {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  }

  hex(bytes: number): string {
    const drawn = Buffer.allocUnsafe(bytes);
    for (let at = 0; at < bytes; at++) drawn[at] = this.between(0, 255);
    return drawn.toString("hex");
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  /** Both ends are included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  /** Undefined if there are no items. */
  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)];
  }
}
