// The public data sets as inputs. Call these inside a test: each writes its file to a folder that goes when it ends.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { sharedData } from "./availability.js";
import { scratch } from "./scratch.js";

export function textFile(name, text) {
  return join(scratch({ [name]: text }), name);
}

/** The path of a CSV file with a column for each key of the first record. */
export function csvFile(records) {
  const lines = [Object.keys(records[0]), ...records.map(Object.values)];
  return textFile("table.csv", lines.map((cells) => `${cells.join(",")}\n`).join(""));
}

/** Rows `x` in columns x0, x1 and so on, with `y` in the column "target". */
export function labelled(x, y) {
  const features = x[0].map((_, index) => `x${index}`);
  const records = x.map((row, r) => ({
    ...Object.fromEntries(features.map((name, j) => [name, row[j]])),
    target: y[r],
  }));
  return { path: csvFile(records), features, records, x, y };
}

const linesOf = (bytes) => String(bytes).trim().split(/\r?\n/);
const sharedLines = (path) => linesOf(readFileSync(sharedData(path)));

function labelLast(lines) {
  const rows = lines.map((line) => line.split(",").map(Number));
  return labelled(
    rows.map((row) => row.slice(0, -1)),
    rows.map((row) => row.at(-1)),
  );
}

export const breastCancer = () => labelLast(sharedLines("sklearn/breast_cancer.csv").slice(1));

export const iris = () => labelLast(sharedLines("sklearn/iris.csv").slice(1));

/** Every fifth row is held out. */
export function digits() {
  const lines = linesOf(gunzipSync(readFileSync(sharedData("sklearn/digits.csv.gz"))));
  return {
    train: labelLast(lines.filter((_, index) => index % 5 !== 4)),
    heldOut: labelLast(lines.filter((_, index) => index % 5 === 4)),
  };
}

/** LIBSVM text. `y` is 0 for the label -1, and 1 for +1. */
export function heartScale() {
  const lines = sharedLines("libsvm/heart_scale");
  const rows = lines.map((line) => line.trim().split(" "));
  const records = rows.map((row) => Object.fromEntries(row.slice(1).map((entry) => entry.split(":").map(Number))));
  return {
    path: textFile("heart_scale.libsvm", `${lines.join("\n")}\n`),
    records,
    x: records.map((record) => Array.from({ length: 13 }, (_, index) => record[index + 1] ?? 0)),
    y: rows.map(([label]) => Number(label > 0)),
  };
}

/** "Longley" or "Norris", with NIST's certified values. */
export function nist(name) {
  const lines = sharedLines(`nist/${name}.dat`);
  const certified = (pattern) => lines.flatMap((line) => pattern.exec(line)?.slice(1).map(Number) ?? []);
  const [intercept, ...coefficients] = certified(/^\s+B\d+\s+(\S+)/);
  const rows = lines.slice(60).map((line) => line.trim().split(/\s+/));
  return {
    ...labelLast(rows.map(([y, ...x]) => [...x, y].join(","))),
    certified: { intercept, coefficients, r2: certified(/R-Squared\s+(\S+)/)[0] },
  };
}

/** The parsed model.json of a `runLocal` outcome. */
export const savedModel = ({ saved }) => JSON.parse(new TextDecoder().decode(saved["model.json"]));
