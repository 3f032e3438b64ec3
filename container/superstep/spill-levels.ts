// What a job has spilled, from the levels that its containers' arrivals carry.
import type { Spill } from "../../proto/generated/index.js";
import type { Delivery } from "./messages.js";

/** The master's record for one epoch. It only rises. */
export class SpillLevels {
  /** The most that the job has had on disk at one time. Undefined while it has spilled nothing. */
  peak: Spill | undefined;
  /** By placement, since a partial barrier's delivery lacks some containers. */
  private readonly spilledBytes = new Map<number, number>();
  private totalBytes = 0;

  /** Takes in the peak of earlier epochs. Their data is loaded again or still held, so the two do not add up. */
  include({ spilledBytes, neededMemoryBytes }: Spill): void {
    this.peak = {
      spilledBytes: Math.max(spilledBytes, this.peak?.spilledBytes ?? 0),
      neededMemoryBytes: Math.max(neededMemoryBytes, this.peak?.neededMemoryBytes ?? 0),
    };
  }

  record(timings: Delivery["timings"]): void {
    for (const { placement, timing } of timings) {
      if (!timing.spilledBytes) continue;
      const earlierBytes = this.spilledBytes.get(placement) ?? 0;
      const levelBytes = Math.max(earlierBytes, Math.ceil(timing.spilledBytes));
      this.spilledBytes.set(placement, levelBytes);
      this.totalBytes += levelBytes - earlierBytes;
      this.include({ spilledBytes: this.totalBytes, neededMemoryBytes: Math.ceil(timing.neededMemoryBytes ?? 0) });
    }
  }
}
