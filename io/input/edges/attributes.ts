// Reads the edge lists that NetworkX writes by default, in which a Python dictionary follows each edge: `1 2 {'weight':
// 3}`.
import { looksNumeric } from "../records/decimal-mark.js";
import type { FillableFile } from "../records/file-reader.js";
import { RecordError } from "../records/record-error.js";
import { forEachLine } from "../text/grammar.js";
import { drain, layoutOf, readSlice } from "../text/read-slice.js";
import type { Head } from "../text/text-file.js";
import type { Candidates } from "./columns.js";

/** Matches each string, so that what lies inside it is passed over, and each mark that gives a literal its shape. */
const tokens = /'[^'\\]*(?:\\.[^'\\]*)*'?|"[^"\\]*(?:\\.[^"\\]*)*"?|[[\](){},:]/g;

const unquoted = (text: string): string => text.replace(/^(['"])(.*)\1$/, "$2");

/** The text of each value of a dictionary. NumPy wraps its numbers, as in `np.float64(2.5)`. */
function attributesIn(dictionary: string): Map<string, string> {
  const attributes = new Map<string, string>();
  let depth = 0;
  let key: string | undefined;
  let start = 1;
  for (const { 0: token, index } of dictionary.matchAll(tokens)) {
    if (depth === 1 && ":,}".includes(token)) {
      const text = unquoted(dictionary.slice(start, index).trim());
      if (key !== undefined) attributes.set(key, text === "None" ? "" : text.replace(/^[\w.]+\('?(.*?)'?\)$/, "$1"));
      key = token === ":" ? text : undefined;
      start = index + 1;
    }
    if ("[({".includes(token)) depth++;
    else if ("])}".includes(token)) depth--;
  }
  return attributes;
}

/** An edge's attributes, with its ends as "from" and "to". Undefined for a line of another shape. */
function edgeIn(line: string, delimiter: string): Map<string, string> | undefined {
  const at = line.indexOf(`${delimiter}{`);
  const ends = line.slice(0, at).trim().split(delimiter);
  if (at < 0 || ends.length !== 2 || !line.trimEnd().endsWith("}")) return undefined;
  return attributesIn(line.slice(at + 1))
    .set("from", ends[0]!.trim())
    .set("to", ends[1]!.trim());
}

const isComment = (line: string): boolean => /^\s*(#(\s|$|[^{]*$)|$)/.test(line);

/** Undefined unless the first of the head's `lines` that is no comment has that shape. */
export function openWithAttributes(
  head: Head,
  lines: readonly string[],
): (FillableFile & Pick<Candidates, "weightFit">) | undefined {
  const edgeLines = lines.filter((line) => !isComment(line));
  const delimiter = /([ \t,;|])\{['"}]/.exec(edgeLines[0] ?? "")?.[1];
  if (delimiter === undefined || edgeIn(edgeLines[0]!, delimiter) === undefined) return undefined;
  const sample = edgeLines.flatMap((line) => edgeIn(line, delimiter) ?? []).map((edge) => Object.fromEntries(edge));
  const numeric = new Set(sample.flatMap((edge) => Object.keys(edge).filter((key) => looksNumeric(edge[key]!))));
  const measures = [...numeric].filter((key) => key !== "from" && key !== "to");
  const layout = layoutOf(head, head.start);

  return {
    file: head.file,
    format: "csv",
    columns: ["from", "to", ...new Set([...measures, "weight"])],
    // Beside other numbers, a weight that the first edges lack counts only if the job asks for it.
    index: measures.length > 0 && !measures.includes("weight") ? ["weight"] : [],
    weightFit: () => "unsure",
    sample,
    fill(slice, sink, progress) {
      function addLine(line: string): void {
        if (isComment(line)) return;
        const edge = edgeIn(line, delimiter!);
        if (edge === undefined)
          throw new RecordError("this is not a source, a target and a dictionary, as the first edge is.");
        // NetworkX counts an edge without a weight as 1.
        if (!edge.has("weight")) edge.set("weight", "1");
        sink.addRow((source) => edge.get(source));
      }
      return drain(readSlice(layout, slice, (block) => forEachLine(block, addLine), progress));
    },
  };
}
