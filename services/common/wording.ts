export { ranges } from "../../sdk/ranges.js";
export * from "../../sdk/wording.js";
