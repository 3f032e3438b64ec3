// The end of a job's log. It scrolls along for as long as the reader stays at its bottom.
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { withOrigin, type LogLine } from "../../../../../client/status.js";
import type { LogView } from "../../routes.js";
import { queryOf } from "../address.js";
import { call, refreshMs, usePolled } from "../api.js";
import { Card, Note } from "../parts.js";

const keptLines = 1_000;

interface Tail extends LogView {
  /** How many lines have been read, of which `lines` are the last. */
  readonly total: number;
  readonly isWhole: boolean;
}

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

const lineOf = (line: LogLine, number: number): VNode => (
  <div key={number} class={line.level}>
    <span class="note">{`${clock.format(line.timeMs)} ${line.containerId} `}</span>
    {withOrigin(line, line.message)}
  </div>
);

export function Log({ jobId, isSettled }: { jobId: string; isSettled: boolean }): VNode {
  const settled = useRef(isSettled);
  settled.current = isSettled;
  async function readOn(signal: AbortSignal, last?: Tail): Promise<Tail> {
    const isWhole = settled.current;
    const view = await call<LogView>("GET", `jobs/${jobId}/logs${queryOf({ cursor: last?.cursor ?? "" })}`, signal);
    const lines = [...(last?.lines ?? []), ...view.lines].slice(-keptLines);
    return { ...view, lines, total: (last?.total ?? 0) + view.lines.length, isWhole };
  }
  const { value: tail } = usePolled(jobId, readOn, ({ hasMore, isWhole }) =>
    hasMore ? 0 : isWhole ? Infinity : refreshMs,
  );
  const { lines = [], total = 0, hasMore = false } = tail ?? {};
  const shown = useMemo(() => lines.map((line, at) => lineOf(line, total - lines.length + at)), [total]);

  const box = useRef<HTMLDivElement>(null);
  const { scrollTop = 0, clientHeight = 0, scrollHeight = 0 } = box.current ?? {};
  const wasAtBottom = scrollTop + clientHeight >= scrollHeight - 4;
  useLayoutEffect(() => {
    if (wasAtBottom) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [total]);

  return (
    <Card title="Log">
      {total > 0 && (
        <div ref={box} class="log" role="log" aria-live="off" aria-label="Log lines" tabIndex={0}>
          {shown}
        </div>
      )}
      {tail && total === 0 && <Note>The job has logged nothing.</Note>}
      {hasMore && <Note>Reading the log: {total.toLocaleString()} lines so far.</Note>}
      {!hasMore && total > keptLines && (
        <Note>These are the last {keptLines.toLocaleString()} lines. lockstep logs prints them all.</Note>
      )}
    </Card>
  );
}
