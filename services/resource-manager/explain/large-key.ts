// Adds to an explanation the key of `--partition-by` that has too many rows.
import { quote } from "../../../base/wording.js";
import type { Explanation, LargeKey } from "../../../proto/generated/index.js";

export function withLargeKey(explanation: Explanation, { column, value, partition, share }: LargeKey): Explanation {
  const { cause, verdict, advice, straggler } = explanation;
  const key = value === "" ? `Rows with no ${quote(column)} are` : `The key ${quote(value)} of ${quote(column)} has`;
  const finding = `${key} about ${Math.max(1, Math.round(100 * share))}% of all rows, all in partition ${partition}.`;
  const remedy = "More partitions cannot split a key. Leave its rows out, or partition by a finer column.";
  const isCause = cause === "straggler" && straggler?.partition === partition;
  return { ...explanation, verdict: `${verdict} ${finding}`, advice: isCause ? remedy : `${advice} ${remedy}` };
}
