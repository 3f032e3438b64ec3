// `--chaos` for a map job. A crash at every few rows would leave no job able to end, so the probability holds for each
// of a fixed number of stretches of the input. The master chooses, since it alone remembers what has been struck.
import { chaosStream } from "../runtime/chaos.js";
import { seededRandom } from "../runtime/random.js";
import type { ChaosPoint, Piece } from "./messages.js";
import type { Range } from "./range-set.js";

const stretches = 32;

const isIn = ({ start, end }: Range, { row }: ChaosPoint): boolean => row >= start && row < end;

export class Chaos {
  private readonly points: ChaosPoint[] = [];
  private readonly spentRows = new Set<number>();

  constructor(seed: number, probability: number, rows: number) {
    const random = seededRandom(seed, chaosStream);
    for (let stretch = 0; stretch < stretches; stretch++) {
      if (random() >= probability) continue;
      const row = Math.floor(((stretch + random()) * rows) / stretches);
      this.points.push({ row, victim: random() < 0.5 ? "call" : "container" });
    }
  }

  spent(): number[] {
    return [...this.spentRows];
  }

  spend(rows: readonly number[]): void {
    for (const row of rows) this.spentRows.add(row);
  }

  /** For rows that were dealt and not started. */
  rearm(range: Range): void {
    for (const point of this.points) if (isIn(range, point)) this.spentRows.delete(point.row);
  }

  /** Adds the points that have not been spent to the pieces that hold them. Returns true if there were any. */
  strike(dealt: ReadonlyMap<number, Piece[]>): boolean {
    const armed = this.points.filter(({ row }) => !this.spentRows.has(row));
    const spentBefore = this.spentRows.size;
    for (const pieces of armed.length > 0 ? dealt.values() : []) {
      pieces.forEach((piece, at) => {
        const chaos = armed.filter((point) => isIn(piece, point));
        pieces[at] = { ...piece, chaos };
        this.spend(chaos.map(({ row }) => row));
      });
    }
    return this.spentRows.size > spentBefore;
  }
}
