// An interceptor that notes the time and the counters of two hosts' network interfaces after each superstep: those of
// the master's host, and those of the host that the process `barrierPid` is on. It saves them as traffic.json.
import { readFileSync } from "node:fs";
import { interceptor } from "lockstep";

function countersOf(pid) {
  const fields = /eth0:(.*)/
    .exec(readFileSync(`/proc/${pid}/net/dev`, "utf8"))[1]
    .trim()
    .split(/ +/);
  return [Number(fields[0]), Number(fields[8])];
}

const readings = [];

function note({ params }) {
  const [masterIn, masterOut] = countersOf("self");
  const [barrierIn, barrierOut] = countersOf(params.barrierPid);
  readings.push({ ms: performance.now(), masterIn, masterOut, barrierIn, barrierOut });
}

export default interceptor({
  name: "count-traffic",
  master: {
    beforeJob: note,
    afterSuperstep: note,
    afterJob: ({ save }) => save("traffic.json", JSON.stringify(readings)),
  },
});
