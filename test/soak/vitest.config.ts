import { defineConfig } from "vitest/config";
import usual from "../../vitest.config.js";

export default defineConfig({
  test: { ...usual.test, include: ["test/soak/**/*.test.ts"], exclude: [], testTimeout: 3_600_000, maxWorkers: 1 },
});
