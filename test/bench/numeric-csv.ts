import { createWriteStream, existsSync, mkdirSync, renameSync } from "node:fs";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { seededRandom } from "../../engine/runtime/random.js";
import { inCheckout } from "../support/command.js";

const width = 50;

function* lines(rows) {
  const random = seededRandom(1);
  const line = (cell) => `${Array.from({ length: width }, cell).join(",")}\n`;
  yield line((_, at) => `x${at}`);
  for (let row = 0; row < rows; row++) yield line(() => (20 * random() - 10).toFixed(6));
}

/** The path of a table with 50 numbers of six decimals to a row, which takes 475 bytes. It is written once. */
export async function numericCsv(rows) {
  const path = inCheckout(`.cache/bench/table-${rows}.csv`);
  if (existsSync(path)) return path;
  mkdirSync(dirname(path), { recursive: true });
  await pipeline(lines(rows), createWriteStream(`${path}.partial`));
  renameSync(`${path}.partial`, path);
  return path;
}
