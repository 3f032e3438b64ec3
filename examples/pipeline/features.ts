// Makes one row for each user from a log of events with the columns user, day, action and amount. It needs
// --partition-by user, so that a partition sees all events of its users.
import { iterative, sum } from "lockstep";

export default iterative({
  async load(partition) {
    const { rows, numbers, texts } = await partition.table({ numbers: ["day", "amount"], texts: ["user", "action"] });
    const [[days, amounts], [users, actions]] = [numbers, texts];
    const features = users.values.map((user) => ({
      user,
      visits: 0,
      tickets: 0,
      spent: 0,
      lastDay: 0,
      churned: false,
    }));
    for (let row = 0; row < rows; row++) {
      const own = features[users.codes[row]];
      const action = actions.values[actions.codes[row]];
      if (action === "cancel") own.churned = true;
      else own.lastDay = Math.max(own.lastDay, days[row]);
      if (action === "visit") own.visits++;
      if (action === "ticket") own.tickets++;
      own.spent += amounts[row];
    }
    return features;
  },

  init: () => ({ model: null }),

  compute(features, _model, ctx) {
    for (const row of features) ctx.write(row);
    return features.length;
  },

  combine: sum,
  update: (users) => ({ result: { users } }),
});
