import { defineConfig } from "vitest/config";

const project = (name, include, more = {}) => ({ extends: true, test: { name, include, ...more } });

export default defineConfig({
  test: {
    testTimeout: 90_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000 } },
    maxWorkers: 2,
    // The built package is loaded by Node itself, as users load it.
    server: { deps: { external: [/\/dist\//] } },
    projects: [
      project("unit", [
        "{cli,services,container,client,cluster,library,sdk,engine,io,base,test/simulation}/**/*.test.ts",
      ]),
      project("e2e", ["test/{e2e,formats}/*.test.ts"]),
      project("deploy", ["test/deploy/*.test.ts"]),
      project("install", ["test/install/*.test.ts"], { testTimeout: 900_000 }),
      project("soak", ["test/soak/*.test.ts"], { testTimeout: 3_600_000 }),
    ],
  },
});
