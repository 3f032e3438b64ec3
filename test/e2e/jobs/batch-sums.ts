// Adds up all columns of the input in each of three supersteps, from batches.
import { iterative, sum } from "lockstep";

export default iterative({
  load: async (partition) => partition.batches({ numbers: (await partition.describe()).columns }),
  init: () => ({ model: [] }),
  async compute(batches) {
    let total = 0;
    for await (const { numbers } of batches) {
      for (const column of numbers) {
        for (let row = 0; row < column.length; row++) total += column[row];
        // A batch is the job's own copy.
        column.fill(0);
      }
    }
    return { rows: batches.rows, total };
  },
  combine: sum,
  update({ rows, total }, { model }, ctx) {
    const sums = [...model, total];
    ctx.save("sums.json", JSON.stringify(sums));
    return sums.length < 3 ? { model: sums } : { result: { rows, sums } };
  },
});
