// V8 optimises a function by how much of its own code has run. The path of a superstep is many small functions that
// each run once in it, so on Node 20 they would stay unoptimised for thousands of supersteps, at twice the cost.
import { setFlagsFromString } from "node:v8";

/** Later versions have no such flag, and the ones that replace it only move the cost to the compiler. */
let isDue = process.versions.node.startsWith("20.");

/**
 * Has V8 optimise this process's functions after an eighth of the usual work. It must come early, since a function that
 * has run a few times keeps its old budget. Code that runs only briefly loses by it, as loading a table does.
 */
export function compileSooner(): void {
  if (isDue) setFlagsFromString("--interrupt-budget=8000");
  isDue = false;
}
