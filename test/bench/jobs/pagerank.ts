// The built-in `pagerank`, timed. Give it --param iterations=N.
import { builtin } from "../../../sdk/builtins/graph/pagerank.js";
import { timed } from "./pagerank-timing.js";

export default timed(builtin.job);
