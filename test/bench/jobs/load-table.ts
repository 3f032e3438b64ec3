// Reads every column of a numeric table, and keeps the arrays.
import { iterative } from "lockstep";

export default iterative({
  load: async (partition) => partition.table({ numbers: (await partition.describe()).columns }),
  init: () => ({ model: null }),
  compute: ({ rows, numbers }) => ({ rows, arrayBytes: 8 * rows * numbers.length }),
  combine: (a, b) => ({ rows: a.rows + b.rows, arrayBytes: a.arrayBytes + b.arrayBytes }),
  update: (result) => ({ result }),
});
