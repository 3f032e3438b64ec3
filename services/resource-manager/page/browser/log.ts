import { withPlace, type LogLine } from "../../../../sdk/client/log-line.js";
import type { LogView } from "../views.js";
import { call, keepFresh } from "./api.js";
import { element, fill, note } from "./dom.js";

const keptLines = 1_000;

const lineOf = (line: LogLine): HTMLElement =>
  element(
    "div",
    { className: line.level },
    element("span", { className: "note" }, `${new Date(line.timeMs).toLocaleTimeString()} ${line.containerId} `),
    withPlace(line, line.message),
  );

/** The end of a job's log. It scrolls along for as long as the reader stays at its bottom. */
export function followLog(jobId: string, signal: AbortSignal, isSettled: () => boolean): HTMLElement {
  const lines = element("div", {
    className: "log",
    role: "log",
    ariaLive: "off",
    ariaLabel: "Log lines",
    tabIndex: 0,
    hidden: true,
  });
  const caption = note("The job has logged nothing.");
  let [cursor, total] = ["", 0];
  let unshown: LogLine[] = [];
  void keepFresh(signal, async () => {
    const wasSettled = isSettled();
    const view = await call<LogView>(`jobs/${jobId}/logs?${new URLSearchParams({ cursor })}`, signal);
    cursor = view.cursor;
    total += view.lines.length;
    unshown = [...unshown, ...view.lines].slice(-keptLines);
    if (view.hasMore) return (fill(caption, `Reading the log: ${total.toLocaleString()} lines so far.`), "again");

    const isAtBottom = lines.scrollTop + lines.clientHeight >= lines.scrollHeight - 4;
    lines.append(...unshown.splice(0).map(lineOf));
    while (lines.childElementCount > keptLines) lines.firstElementChild!.remove();
    lines.hidden = total === 0;
    if (isAtBottom) lines.scrollTop = lines.scrollHeight;
    caption.hidden = total > 0 && total <= keptLines;
    if (total > keptLines)
      fill(caption, `The last ${keptLines.toLocaleString()} lines. lockstep logs prints them all.`);
    return wasSettled ? "done" : "later";
  });
  return element("div", {}, lines, caption);
}
