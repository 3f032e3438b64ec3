// The real pandas, pyarrow, DuckDB, NetworkX, scikit-learn and XGBoost: to write what Lockstep reads, to read what it
// writes, and to compare answers.
import { execFileSync } from "node:child_process";
import { lacks } from "./availability.js";
import { findProgram } from "./programs.js";

const packages = [
  "python=3.12",
  "pandas",
  "pyarrow",
  "python-duckdb",
  "networkx",
  "scipy",
  "scikit-learn",
  "py-xgboost",
  "libxgboost=3=cpu*",
];
const findPython = () => findProgram("python-with-learners", { conda: packages, program: "python" });

export const lacksPython = () => lacks("Python with its libraries for tables, graphs and learning", findPython());

const imports = `
import datetime as dt, json, uuid
from decimal import Decimal
import duckdb, numpy as np, pandas as pd, pyarrow as pa, pyarrow.parquet as pq
duckdb.sql("set autoinstall_known_extensions = false")
`;

/** Runs a script in a folder, and gives what it prints, parsed as JSON. A failed `assert` throws. */
export function python(folder, script) {
  const indent = /^\n?( *)/.exec(script)[1];
  const input = imports + script.replaceAll(`\n${indent}`, "\n");
  const printed = execFileSync(findPython(), ["-"], {
    cwd: folder,
    input,
    encoding: "utf8",
    stdio: "pipe",
    maxBuffer: 2 ** 28,
  });
  return printed === "" ? undefined : JSON.parse(printed);
}
