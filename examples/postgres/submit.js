// Scores the table `customers` into the table `scores`. The workers hold DATABASE_URL as a secret, and so does this.
//
//   node examples/postgres/submit.js churn/model.json [CHAOS]
import { fileURLToPath } from "node:url";
import { Client } from "lockstep/client";
import pg from "pg";

const [model, chaos = 0] = process.argv.slice(2);
const database = new pg.Client({ connectionString: process.env.DATABASE_URL });
await database.connect();
await database.query("create table if not exists scores (id text primary key, prediction text, probability float8)");

/** A cursor gives the table as it was at one moment, a page at a time. */
async function* customers() {
  await database.query("begin; declare customers no scroll cursor for select * from customers order by id");
  for (;;) {
    const { rows } = await database.query("fetch 1000 from customers");
    if (rows.length === 0) break;
    yield* rows;
  }
  await database.query("commit");
}

const client = new Client();
const { jobId } = await client.submit(fileURLToPath(new URL("score.ts", import.meta.url)), {
  rows: customers(),
  files: { model },
  secrets: ["DATABASE_URL"],
  chaos: Number(chaos),
});
await database.end();
const { result, epochs, error } = await client.wait(jobId);
client.close();

if (error) throw new Error(error);
console.log(JSON.stringify({ ...result, epochs }));
