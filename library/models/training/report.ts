// What a terminal shows of a training job, below the model's own figures. A result that 0.1.0 stored has none of this.
import { counted } from "../../../base/wording.js";
import type { Label } from "../../../engine/scoring/inputs.js";
import { textTable } from "../../builtin.js";
import type { ColumnUse } from "../dataset/column-uses.js";
import { scoreTables } from "../metric/score-tables.js";
import { lossOf } from "../metric/scores.js";
import type { TrainingResult } from "./master.js";

type Result = TrainingResult & { classes?: Label[] };

const shownColumns = 12;
const barLength = 30;

function scores({ validation, baseline, folds, classes, importance, refit, endedBeforeScoring }: Result): string[] {
  if (validation && baseline) {
    const heading = `${counted(validation.rows, "held-out row")}${folds ? ` in ${folds.length} folds` : ""}`;
    const refitNote = refit ? "\nAfter these scores, the model was trained again on all rows." : "";
    const guess = classes ? "each class its share of the rows" : "the mean";
    return [
      ...scoreTables(heading, validation, baseline, classes),
      `The baseline ignores the features, and gives ${guess}.${refitNote}`,
    ];
  }
  if (endedBeforeScoring) return ["Rows were held out, but the job ended before it had finished scoring them."];
  return importance
    ? ["No rows were held out and scored. To see how it does on new rows, pass --param validation=0.2."]
    : [];
}

function trials({ search }: Result): string[] {
  if (!search) return [];
  const names = Object.keys(search.best);
  const sorted = search.trials.toSorted((a, b) => lossOf(a.validation) - lossOf(b.validation));
  const rows = sorted.map(({ params, validation }) => [
    ...names.map((name) => JSON.stringify(params[name])),
    lossOf(validation),
  ]);
  return [
    `The search, the best first:\n${textTable([[...names, "rmse" in sorted[0]!.validation ? "rmse" : "log loss"], ...rows])}`,
  ];
}

function importances({ importance = [] }: Result): string[] {
  const shown = importance.filter(({ share }) => share > 0).slice(0, shownColumns);
  if (shown.length === 0) return [];
  const rows = shown.map(({ column, share }) => [column, `${(100 * share).toFixed(1)}%`]);
  const bars = shown.map(({ share }) => "#".repeat(Math.round((barLength * share) / shown[0]!.share)));
  return [textTable([["column", "importance"], ...rows], ["", ...bars])];
}

function noteOn({ use, reason, levels, blanks, fill }: ColumnUse): string {
  if (reason !== undefined) return `left out: ${reason}`;
  const standIn = typeof fill === "number" ? Number(fill.toPrecision(6)) : JSON.stringify(fill);
  const blanksNote = fill === undefined || fill === "" ? "" : `, filled with ${standIn}`;
  const notes = [use === "categorical" && counted(levels!, "level"), blanks && counted(blanks, "blank") + blanksNote];
  return notes.filter(Boolean).join(", ");
}

function preparation({ columns = [], rowsWithoutLabel }: Result): string[] {
  const noted = columns.filter((column) => noteOn(column) !== "").sort((a, b) => Number(!a.reason) - Number(!b.reason));
  const lines =
    noted.length > 0
      ? [
          textTable(
            noted.map(({ column }) => [column]),
            noted.map(noteOn),
          ),
        ]
      : [];
  if (rowsWithoutLabel) lines.push(`Left out for lack of a label: ${counted(rowsWithoutLabel, "row")}.`);
  return lines.length > 0 ? [lines.join("\n")] : [];
}

/** Paragraphs. */
export const reportOf = (result: Result): string[] => [
  ...trials(result),
  ...scores(result),
  ...importances(result),
  ...preparation(result),
];
