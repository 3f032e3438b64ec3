// The built-in `pagerank`, timed. Give it --param iterations=N.
import { builtin } from "../../../library/graphs/pagerank.js";
import { timed } from "./pagerank-timing.js";

export default timed(builtin.job);
