// Every kernel uses unaligned loads and a fixed order of operations, so no result depends on where its operands lie.
// The module allocates nothing: the caller owns all memory past the first page.
export { adamStep } from "./adam";
export { narrowColumn, sumColumn, sumSquares } from "./columns";
export { elementwise } from "./elementwise";
export { walkForest } from "./forest";
export { pickRows, sumLosses, takeGradients } from "./gradients";
export { addToHistogram, addToMargins, binColumn, directSparse, listEntries, splitRows } from "./histogram";
export { gate, repeatRow } from "./layers";
export { logistic, tileColumn } from "./logistic";
export { addToClusters, checkChoices, chooseCenters, roundPoints, unpackPoints } from "./nearest";
export { addRows32, axpy32, dotRows32, multiply32, transpose32 } from "./products";
export { addRows64, axpy64, dotRows64, multiply64, transpose64 } from "./products";
export { absorbRows } from "./qr";
export { advanceRanks, gather, scatterAdd, sumGroups } from "./sparse";
