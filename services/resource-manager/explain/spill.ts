// Adds to an explanation what the job has spilled, and the memory that would avoid it.
import { formatSize, formatSizeAtLeast } from "../../../base/quantities.js";
import type { Explanation, Spill } from "../../../proto/generated/index.js";

export function withSpill(explanation: Explanation, spill: Spill): Explanation {
  const { cause, verdict, advice } = explanation;
  const finding = `The job spilled ${formatSize(spill.spilledBytes)} to disk.`;
  const remedy = `--memory ${formatSizeAtLeast(spill.neededMemoryBytes)} would keep its data in memory.`;
  // The time that the disk takes is a part of these phases.
  const mayBeCause = cause === "compute" || cause === "load";
  const advices = mayBeCause ? [remedy, advice] : [advice, remedy];
  return { ...explanation, spill, verdict: `${verdict} ${finding}`, advice: advices.join(" ") };
}
