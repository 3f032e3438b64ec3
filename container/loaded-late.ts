// All of a container's program that takes long to load, gRPC above all. `main.ts` starts a thread before it asks for this.
export { systemWorld } from "../cluster/world.js";
export { adoptS3Variables } from "./assignment.js";
export { linksOf } from "./attachment.js";
export { runContainer } from "./container.js";
export { openPullNetwork } from "./data-plane/pull-client.js";
export { writeLog } from "./job-log.js";
export { connectEarly, runWarmUpJob } from "./warm-up.js";
