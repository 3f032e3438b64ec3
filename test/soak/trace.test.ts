import { test } from "vitest";
import { checkLongTrace } from "../../services/application-master/profile/fixtures.js";

test("100,000 supersteps on 24 containers of 4 partitions give a short, whole trace", () =>
  checkLongTrace({ supersteps: 100_000, containers: 24, each: 4 }));
