// What the opening comments of an edge list say of its graph, in Matrix Market's, KONECT's and SNAP's words.
import { quote } from "../../../base/wording.js";
import { RecordError } from "../records/record-error.js";
import type { Head } from "../text/text-file.js";

export interface Declaration {
  readonly isUndirected?: boolean;
  /** True if sources and targets are numbered apart. */
  readonly isBipartite?: boolean;
  /** True if the format fixes the order of its columns: source, target, weight, and then any others. */
  readonly hasFixedColumns?: boolean;
  readonly matrix?: Matrix;
}

interface Matrix {
  /** Sources are numbered from 1 up to the first of these, and targets up to the second. All such vertices exist. */
  readonly size: readonly [sources: number, targets: number];
  readonly entries: number;
  /** The line that gives those, which would read as an edge. */
  readonly sizeLine: number;
  /** Set if the values are no weights. It completes "The matrix is ...". */
  readonly weightProblem: string | undefined;
}

const banner = /^%%?MatrixMarket\s/i;
const sizePattern = /^\s*(\d{1,9})\s+(\d{1,9})\s+(\d+)\s*$/;

const isBelowComments = (line: string): boolean => !/^\s*([#%]|$)/.test(line);

function matrixMarket({ file, isWhole }: Head, lines: readonly string[]): Declaration {
  const words = banner.test(lines[0]!) ? lines[0]!.trim().toLowerCase().split(/\s+/) : [];
  const [, , layout = "coordinate", field, symmetry = "general"] = words;
  if (layout !== "coordinate") {
    const problem = `the matrix is stored as ${quote(layout)}, and a graph needs "coordinate".`;
    throw new RecordError(problem).atLine(file, 1);
  }
  const at = lines.findIndex(isBelowComments);
  // The comments may be longer than the head.
  if (at < 0 && !isWhole) return {};
  const [, rows, columns, entries] = sizePattern.exec(lines[at] ?? "") ?? [];
  if (rows === undefined) {
    const problem =
      "this is not the matrix's size: its rows, columns and entries, with under a billion rows and columns.";
    throw new RecordError(problem).atLine(file, at < 0 ? lines.length : at + 1);
  }
  return {
    isUndirected: symmetry !== "general",
    isBipartite: Number(rows) !== Number(columns),
    hasFixedColumns: true,
    matrix: {
      size: [Number(rows), Number(columns)],
      entries: Number(entries),
      sizeLine: at + 1,
      weightProblem: field === "complex" ? field : symmetry === "skew-symmetric" ? symmetry : undefined,
    },
  };
}

/** `lines` are those of the head. */
export function declarationIn(head: Head, lines: readonly string[]): Declaration {
  const isNamedSo = /\.mtx(\.\w+)?$/i.test(head.file.path) && sizePattern.test(lines.find(isBelowComments) ?? "");
  if (banner.test(lines[0]!) || isNamedSo) return matrixMarket(head, lines);
  const konect = /^%\s*(sym|asym|bip)(\s+[\w-]+)?[\s,;]*$/.exec(lines[0]!)?.[1];
  if (konect) return { isUndirected: konect !== "asym", isBipartite: konect === "bip", hasFixedColumns: true };
  const firstEdge = lines.findIndex(isBelowComments);
  const comments = firstEdge < 0 ? lines : lines.slice(0, firstEdge);
  return { isUndirected: comments.some((line) => /^\s*[#%]+\s*undirected\b(?!\W*(false|no|0)\b)/i.test(line)) };
}
