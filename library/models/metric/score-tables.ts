// Scores as tables for a terminal.
import type { Label } from "../../../engine/scoring/inputs.js";
import { textTable } from "../../builtin.js";
import { scoreTitles } from "./score-titles.js";
import type { Scores } from "./scores.js";

function shown(scores: Scores, name: string): string {
  const value = (scores as unknown as Record<string, number | null>)[name] ?? null;
  if (value === null) return "-";
  return name === "rmse" || name === "mae" ? String(Number(value.toPrecision(5))) : value.toFixed(4);
}

/** The scores, beside those of a baseline if there is one, and for a classifier its confusion matrix. */
export function scoreTables(
  heading: string,
  scores: Scores,
  baseline: Scores | undefined,
  classes: readonly Label[] = [],
): string[] {
  const columns = baseline ? [scores, baseline] : [scores];
  const rows = Object.entries(scoreTitles).flatMap(([name, title]) =>
    name in scores ? [[title, ...columns.map((each) => shown(each, name))]] : [],
  );
  const table = textTable([[heading, "model", ...(baseline ? ["baseline"] : [])], ...rows]);
  if (!("confusion" in scores)) return [table];
  const names = classes.map(String);
  return [
    table,
    textTable([["actual \\ predicted", ...names], ...scores.confusion.map((row, at) => [names[at], ...row])]),
  ];
}
