import { Command } from "commander";
import { expect, test } from "vitest";
import { addJobFlags, jobOptionsFrom } from "./job-flags.js";

test("the command line hands on only the input options that were given", () => {
  const command = addJobFlags(new Command());
  command.parse(["--name", "n", "--input-format", "tsv", "--header-line", "3", "--missing-values", ""], {
    from: "user",
  });
  expect(jobOptionsFrom(command.opts()).inputOptions).toEqual({ format: "tsv", headerLine: "3", missingValues: "" });
});
