// Every kernel uses unaligned loads and a fixed order of operations, so no result depends on where its operands lie.
// The module allocates nothing: the caller owns all memory past the first page.
export { narrowColumn, sumColumn, sumSquares } from "./columns";
export { elementwise } from "./elementwise";
export { walkForest } from "./forest";
export { pickRows, sumLosses, takeGradients } from "./gradients";
export { addToHistogram, addToMargins, binColumn, directSparse, listEntries, splitRows } from "./histogram";
export { gate, repeatRow } from "./layers";
export { logistic, tileColumn } from "./logistic";
export { addToClusters, checkChoices, chooseCenters, roundPoints, unpackPoints } from "./nearest";
export { axpy32, axpy64, dotRows32, dotRows64, multiply32, multiply64, transpose32, transpose64 } from "./products";
export { absorbRows } from "./qr";
export { advanceRanks, gather, scatterAdd, sumGroups } from "./sparse";
