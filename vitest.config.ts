import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{cli,services,sdk,test}/**/*.test.ts"],
    exclude: ["test/soak/**"],
    testTimeout: 90_000,
    hookTimeout: 180_000,
    maxWorkers: 2,
  },
});
