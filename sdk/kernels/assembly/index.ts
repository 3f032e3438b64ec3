// Every kernel uses unaligned loads and a fixed order of operations, so no result depends on where its operands lie.
// The module allocates nothing: the caller owns all memory past the first page.
export { elementwise } from "./elementwise";
export { logistic } from "./logistic";
export { multiply } from "./dense";
export { addOffsets, nearest } from "./dense";
export { advanceRanks } from "./sparse";
export { gather, scatterAdd, sumGroups } from "./sparse";
export { absorbRows } from "./dense";
