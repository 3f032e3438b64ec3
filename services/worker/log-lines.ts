import type { Readable } from "node:stream";
import { limits } from "../../sdk/limits.js";
import { logLineMark, maxPieceLength, type LogLine, type LogPiece } from "./assignment.js";
import { noSecrets, type Redactor } from "./redaction.js";

/** A marked line is cut by its writer. As JSON, each character may take six. */
const maxRawLength = 8 * maxPieceLength;
const levels: readonly unknown[] = ["debug", "info", "warn", "error"];
/** All child processes write plain bytes to the same pipe, so they count as one stream. */
const childStream = "children";

function parseMarked(json: string): LogPiece | undefined {
  try {
    const piece = JSON.parse(json) as LogPiece;
    return levels.includes(piece.level) && typeof piece.message === "string" ? piece : undefined;
  } catch {
    return undefined;
  }
}

function parse(raw: string): LogPiece[] {
  const markAt = raw.indexOf(logLineMark);
  const marked = markAt < 0 ? undefined : parseMarked(raw.slice(markAt + 1));
  // If another writer's bytes got into a marked line, it is kept as it came.
  if (!marked) return [{ level: "info", message: raw, stream: childStream }];
  if (markAt === 0) return [marked];
  return [{ level: "info", message: raw.slice(0, markAt), stream: childStream, isUnfinished: true }, marked];
}

/**
 * Calls `heard` for each line of a container's output, with its secrets hidden and cut to the limit. A line with no end
 * in sight is cut, never gathered.
 *
 * @param currentRedactor The container's secrets are known only once it has its job.
 */
export function readLogLines(pipe: Readable, currentRedactor: () => Redactor, heard: (line: LogLine) => void): void {
  /** By stream. A secret may be split over two writes, so a job that has any is logged in whole lines. */
  const unfinished = new Map<string | undefined, LogPiece>();
  let rest = "";

  function emit({ level, message, partition, superstep }: LogPiece): void {
    if (message === "") return;
    heard({ level, message: currentRedactor()(message, limits.logLineBytes), partition, superstep });
  }

  function take(piece: LogPiece): void {
    const start = unfinished.get(piece.stream);
    const line = start ? { ...start, message: (start.message + piece.message).slice(0, maxPieceLength) } : piece;
    unfinished.delete(piece.stream);
    if (piece.isUnfinished && currentRedactor() !== noSecrets) unfinished.set(piece.stream, line);
    else emit(line);
  }

  pipe.setEncoding("utf8");
  pipe.on("data", (text: string) => {
    const lines = (rest + text).split("\n");
    rest = lines.pop()!.slice(0, maxRawLength);
    lines.flatMap(parse).forEach(take);
  });
  pipe.on("end", () => {
    if (rest !== "") parse(rest).forEach(take);
    unfinished.forEach(emit);
  });
  pipe.on("error", () => undefined);
}
