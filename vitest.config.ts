import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{cli,services,sdk,test}/**/*.test.ts"],
    exclude: ["test/{soak,install}/**"],
    testTimeout: 90_000,
    hookTimeout: 180_000,
    maxWorkers: 2,
    // The built package is loaded by Node itself, as users load it.
    server: { deps: { external: [/\/dist\//] } },
  },
});
