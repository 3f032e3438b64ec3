// Trains a model on the rows of a DuckDB query, which stream to the cluster with no file between.
//
//   node examples/duckdb.js "select * exclude (id) from 'customers.csv' where plan <> 'trial'" churned model
import { DuckDBInstance } from "@duckdb/node-api";
import { Client } from "lockstep/client";

const [query, label, output] = process.argv.slice(2);
const database = await (await DuckDBInstance.create()).connect();

async function* rows() {
  for await (const chunk of (await database.stream(query)).yieldRowObjectJs()) yield* chunk;
}

const client = new Client();
const { jobId } = await client.submit("boosted-trees", { rows: rows(), params: { label }, output });
const { result, error } = await client.wait(jobId);
client.close();

if (error) throw new Error(error);
console.log(JSON.stringify(result));
