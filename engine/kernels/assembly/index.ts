// Every kernel uses unaligned loads and a fixed order of operations, so no result depends on where its operands lie.
// The module allocates nothing: the caller owns all memory past the first page.
export { absorbRows, addOffsets, multiply, nearest } from "./dense";
export { elementwise } from "./elementwise";
export { walkForest } from "./forest";
export { pickRows, sumLosses, takeGradients } from "./gradients";
export { addToHistogram, addToMargins, binColumn, directSparse, listEntries, splitRows } from "./histogram";
export { logistic } from "./logistic";
export { advanceRanks, gather, scatterAdd, sumGroups } from "./sparse";
