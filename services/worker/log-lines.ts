import type { Readable } from "node:stream";
import { limits } from "../../sdk/limits.js";
import { logLineMark, type LogLine } from "./assignment.js";

/** A marked line is cut by its writer. As JSON, each character may take six. */
const maxRawLength = 8 * limits.logLineBytes;
const levels: readonly unknown[] = ["debug", "info", "warn", "error"];

function parse(raw: string): LogLine {
  if (raw.startsWith(logLineMark)) {
    try {
      const { level, message, partition, superstep } = JSON.parse(raw.slice(1)) as LogLine;
      if (levels.includes(level) && typeof message === "string") return { level, message, partition, superstep };
    } catch {
      // Another writer's bytes got in between, so the line is kept as it came.
    }
  }
  return { level: "info", message: raw.slice(0, limits.logLineBytes) };
}

/** Calls `heard` for each line of a container's output. A line with no end in sight is cut, never gathered. */
export function readLogLines(pipe: Readable, heard: (line: LogLine) => void): void {
  let rest = "";
  pipe.setEncoding("utf8");
  pipe.on("data", (text: string) => {
    const lines = (rest + text).split("\n");
    rest = lines.pop()!.slice(0, maxRawLength);
    for (const line of lines) if (line !== "") heard(parse(line));
  });
  pipe.on("end", () => rest !== "" && heard(parse(rest)));
  pipe.on("error", () => undefined);
}
