import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../../../test/support/scratch.js";
import { followTeamsFile } from "./teams-file.js";

const [searchToken, adsToken, clusterToken] = ["search", "ads", "cluster"].map((name) => `${name}-token-for-tests`);
const good = `teams:
  - { name: search, tokenFile: search.token, cores: 8, maxCores: 24, maxPriority: 10, maxJobs: 500 }
  - name: ads
    tokenFile: ads.token
    secrets: [ADS_KEY]
    podTemplates: []
    storage: [data, "s3://bucket/ads/"]
`;

afterEach(() => vi.useRealTimers());

function follow(text, files = {}) {
  const folder = scratch({ "teams.yaml": text, "search.token": `${searchToken}\n`, "ads.token": adsToken, ...files });
  const lines = [];
  const log = pino({}, { write: (line) => lines.push(JSON.parse(line).msg) });
  const teams = followTeamsFile(join(folder, "teams.yaml"), { tokens: () => [clusterToken], files: [] }, log);
  return { folder, teams, lines };
}

test("a file gives each team its settings, with paths from its own folder", () => {
  const { folder, teams } = follow(good);
  expect(teams().all).toEqual([
    { name: "search", tokens: [searchToken], cores: 8, maxCores: 24, maxPriority: 10, maxJobs: 500 },
    {
      ...{ name: "ads", tokens: [adsToken], cores: 0, maxCores: Infinity, maxPriority: Infinity, maxJobs: 5_000 },
      ...{ secrets: ["ADS_KEY"], podTemplates: [], storage: [join(folder, "data"), "s3://bucket/ads"] },
    },
  ]);
  expect([adsToken, clusterToken, ""].map((token) => teams().teamOf(token))).toEqual(["ads", undefined, undefined]);
});

test.for([
  ["cores: 8", "core: 8", 2, '"core" is not one of the keys name, tokenFile, cores'],
  ["cores: 8", "cores: 1.5", 2, "cores must be a whole number"],
  ["maxCores: 24", "maxCores: 4", 2, "maxCores is 4, which is less than the 8 of cores."],
  ["name: ads", "name: search", 3, "The team search is given twice."],
  ["name: ads", "name: operator", 3, "No team can be called operator"],
  ["name: ads", "name: Ads/EU", 3, "name must be at most 63 lower-case letters"],
  ["    tokenFile: ads.token\n", "", 3, "The team ads needs a tokenFile."],
  ["ads.token", "none.token", 4, "none.token cannot be read"],
  ["ads.token", "/dev/zero", 4, "it is not a file"],
  ["ads.token", "short.token", 4, "must hold a secret of at least 16"],
  ["ads.token", "search.token", 4, "The team ads has a token of the team search."],
  ["ads.token", "cluster.token", 4, "The team ads has a token of the cluster itself."],
  ["[ADS_KEY]", "ADS_KEY", 5, "secrets must be a list"],
  [" [ADS_KEY]", "", 5, "secrets must be a list"],
  ["data", "data/*", 7, "without wildcards"],
  ["s3:", "gs:", 7, "neither a path nor an s3:// URL"],
  ["  - name", " - name", 3, "not valid YAML"],
  [good, "", 1, "The file must be a map with the keys teams"],
])("%j as %j is refused at line %i", ([before, after, line, message]) => {
  const read = () => follow(good.replace(before, after), { "short.token": "short", "cluster.token": clusterToken });
  expect(read).toThrow(`teams.yaml line ${line}: `);
  expect(read).toThrow(message);
});

test("changes are followed, and the last good file holds while there is a bad one", () => {
  vi.useFakeTimers();
  const { folder, teams, lines } = follow(good);
  function after(name, text) {
    writeFileSync(join(folder, name), text);
    vi.advanceTimersByTime(1_000);
    return teams();
  }
  const first = teams();
  expect(after("teams.yaml", `# A comment.\n${good}`)).toBe(first);
  const rotated = after("ads.token", `${adsToken} the-next-token-of-ads`);
  expect([adsToken, "the-next-token-of-ads"].map((token) => rotated.teamOf(token))).toEqual(["ads", "ads"]);
  for (let reads = 0; reads < 2; reads++) expect(after("teams.yaml", good.replace("8", "many"))).toBe(rotated);
  expect(rotated.fileError).toContain("line 2: cores must be a whole number");
  expect(after("teams.yaml", good)).toMatchObject({ fileError: "" });
  expect(lines).toEqual([
    "The teams' file is in force.",
    expect.stringMatching(/^The teams read earlier still hold. .* line 2: /),
    "The teams' file is in force.",
  ]);
});
