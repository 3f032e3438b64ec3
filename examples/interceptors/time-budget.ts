// Ends any job with what it has, once it has run for some seconds:
//
//   lockstep run neural-network --input customers.csv --param label=churned \
//     --interceptor examples/interceptors/time-budget.ts --interceptor-param seconds=5
import { interceptor } from "lockstep";
import { z } from "zod";

export default interceptor({
  name: "time-budget",
  params: z.object({ seconds: z.number().positive() }),
  needs: ["stop"],
  master: {
    beforeSuperstep({ elapsedMs, params: { seconds }, stop }) {
      if (elapsedMs >= 1000 * seconds) stop(`The budget of ${seconds} s is spent.`);
    },
  },
});
