// Scores rows with a model, and writes the scores to PostgreSQL. A batch may be repeated after a failure, and the table's
// primary key then keeps each row there once.
import { loadModel, map, RetryableError } from "lockstep";
import pg from "pg";

const insert = `insert into scores (id, prediction, probability)
  select * from unnest($1::text[], $2::text[], $3::float8[])
  on conflict (id) do update set prediction = excluded.prediction, probability = excluded.probability`;

/** The classes of PostgreSQL's codes for a lost connection, a deadlock, a lack of resources and a shutdown. */
const passingClasses = ["08", "40", "53", "57"];

export default map({
  async setup(ctx) {
    const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
    pool.on("error", (error) => ctx.log(`An idle connection has failed: ${error.message}`));
    return { pool, model: await loadModel(ctx.file("model")) };
  },

  teardown: ({ pool }) => pool.end(),
  batchSize: 200,
  concurrency: 2,
  timeoutMs: 30_000,

  async batch(rows, _ctx, { pool, model }) {
    const scores = rows.map((row) => model.predict(row));
    const columns = [
      rows.map(({ id }) => id),
      scores.map((each) => each.prediction),
      scores.map((each) => each.probability),
    ];
    try {
      await pool.query(insert, columns);
    } catch (cause) {
      const mayPass = !(cause instanceof pg.DatabaseError) || passingClasses.includes(cause.code.slice(0, 2));
      throw mayPass ? new RetryableError("The scores could not be written.", { cause }) : cause;
    }
  },
});
