// The projects of each tier of tests, which docs/testing.md describes.
import { defineConfig } from "vitest/config";

const source = "{cli,services,container,client,cluster,library,sdk,engine,io,base}";
const slowFiles = "**/*.slow.test.ts";
const heavyFiles = "test/e2e/*.heavy.test.ts";

// Projects do not extend the root, since its maxWorkers would then win over the command line's.
const project = (name: string, include: string[], more: object = {}) => ({
  test: {
    name,
    include,
    testTimeout: 90_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000 } },
    // The built package is loaded by Node itself, as users load it.
    server: { deps: { external: [/\/dist\//] } },
    ...more,
  },
});

/** With FIRST_TIER set, test/support/programs.ts refuses to look for a program. */
const firstTier = { exclude: [slowFiles], env: { FIRST_TIER: "true" } };

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      project("unit", [`${source}/**/*.test.ts`], firstTier),
      project("simulation", ["test/simulation/**/*.test.ts"], firstTier),
      project("smoke", ["test/{smoke,formats}/*.test.ts"], firstTier),

      project("slow", [`${source}/${slowFiles}`, `test/{simulation,smoke,formats}/${slowFiles}`]),
      project("e2e", ["test/e2e/*.test.ts"], { exclude: [heavyFiles] }),
      // These fill gigabytes at once, which can stall the processes of another test for longer than their lease.
      project("heavy", [heavyFiles], { sequence: { groupOrder: 1 }, maxWorkers: 1 }),

      project("deploy", ["test/deploy/*.test.ts"]),
      project("install", ["test/install/*.test.ts"], { testTimeout: 900_000 }),
      project("soak", ["test/soak/*.test.ts"], { testTimeout: 3_600_000 }),
    ],
  },
});
