// What `lockstep explain` says of a job.
import type { VNode } from "preact";
import { formatDuration } from "../../../../../base/quantities.js";
import type { Explanation } from "../../../../../client/status.js";
import { LegendItem, Linked } from "../parts.js";

export function Explained({ totalMs, phasesMs, verdict, findings, notes }: Explanation): VNode {
  const phases = Object.entries(phasesMs).filter(([, ms]) => ms > 0 && ms >= totalMs / 200);
  return (
    <>
      <p class="verdict">
        <Linked text={verdict} />
      </p>
      <div class="phases" aria-hidden="true">
        {phases.map(([name, ms]) => (
          <span style={{ flexGrow: ms, background: `var(--${name})` }} />
        ))}
      </div>
      <ul class="legend">
        {phases.map(([name, ms]) => (
          <LegendItem key={name} colour={name}>
            {name}
            <span class="note">
              {formatDuration(ms)}, {Math.round((100 * ms) / totalMs)}%
            </span>
          </LegendItem>
        ))}
      </ul>
      {findings.map(({ title, evidence, advice }) => (
        <div class="finding" key={title}>
          <h3>{title}</h3>
          <p>
            <Linked text={evidence} />
          </p>
          <p>
            <Linked text={advice} />
          </p>
        </div>
      ))}
      {notes.map((note) => (
        <p class="finding">
          <Linked text={note} />
        </p>
      ))}
    </>
  );
}
