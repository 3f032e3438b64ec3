// Where a classifier's outputs start, before it has learned from any feature.

/**
 * From the logarithm of each class's weight: the log odds of the second of two classes, or else an output for each class,
 * with a mean of 0.
 */
export function priorOutputs(logs: readonly number[]): number[] {
  const meanLog = logs.reduce((sum, log) => sum + log) / logs.length;
  return logs.length === 2 ? [logs[1]! - logs[0]!] : logs.map((log) => log - meanLog);
}
