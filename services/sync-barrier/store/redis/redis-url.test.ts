import { expect, test } from "vitest";
import { parseRedisUrl } from "./redis-url.js";

test.each([
  ["redis://cache", { endpoints: [{ host: "cache", port: 6379 }], tls: false, db: 0, password: undefined }],
  ["redis://[::1]:7000/", { endpoints: [{ host: "::1", port: 7000 }], db: 0 }],
  ["rediss://me:p%40ss:x@cache/3", { tls: true, db: 3, username: "me", password: "p@ss:x", label: "Redis at cache" }],
  [
    "redis+sentinel://:pw@a,b:5000/main/2?sentinelPassword=s+%26",
    {
      endpoints: [
        { host: "a", port: 26379 },
        { host: "b", port: 5000 },
      ],
      db: 2,
      password: "pw",
      sentinel: { group: "main", password: "s+&" },
      label: 'Redis group "main" (Sentinels at a,b:5000)',
    },
  ],
])("%s is understood", (url, target) => {
  expect(parseRedisUrl(url)).toMatchObject(target);
});

test.each([
  ["cache:6379", "is not in a known form"],
  ["http://:secret@cache", "is not in a known form"],
  ["redis://:secret@", "has a missing or malformed host"],
  ["redis://:secret/x@cache", "has a missing or malformed host"],
  ["redis://:secret%@cache", "has a % that starts no escape"],
  ["redis://cache:70000", "has a port outside"],
  ["redis://cache/secret", "has a database that is not a number"],
  ["redis://a,b", "has several hosts"],
  ["redis://cache?password=secret", "has options"],
  ["redis+sentinel://a", "names no Sentinel group"],
  ["redis+sentinel://a/main?password=secret", "has an option other than"],
])("%s is refused without being repeated", (url, fault) => {
  const message = expect.stringMatching(new RegExp(`^The Redis URL ${fault}(?!.*secret)`));
  expect(() => parseRedisUrl(url)).toThrow(expect.objectContaining({ code: "invalid", message }));
});
