import type { Explanation } from "../sdk/client/explanation.js";
import { formatDuration } from "../sdk/quantities.js";
import { printable } from "./progress-line.js";

const barWidth = 30;

/** An explanation as people read it. Phases under a two-hundredth of the time are left out. */
export function describeExplanation({ totalMs, phasesMs, cause, verdict, advice, straggler }: Explanation): string {
  const rows = Object.entries(phasesMs)
    .filter(([, ms]) => ms >= totalMs / 200 && ms > 0)
    .map(([phase, ms]) => {
      const share = `${Math.round((100 * ms) / totalMs)}%`;
      const bar = "#".repeat(Math.round((barWidth * ms) / totalMs));
      return `  ${phase.padEnd(10)} ${formatDuration(ms).padStart(8)} ${share.padStart(4)}  ${bar}`.trimEnd();
    });
  const aside = straggler && cause !== "straggler" ? [`Also: ${straggler.description}`] : [];
  return printable([verdict, "", ...rows, "", ...aside, advice].join("\n"));
}
