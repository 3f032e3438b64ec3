import { expect, test } from "vitest";
import { input } from "../fixtures.js";

test.each([
  ["windows-949", "8c63", "똠"],
  ["big5", "8862", "\u00ca\u0304"],
  ["gbk", "a2e3", "€"],
  ["gbk", "81308130", "\u0080"],
  ["iso-8859-16", "aaba", "Șș"],
  ["latin1", "80", "€"],
])("%s reads %s as the standard does", async (encoding, hex, text) => {
  const content = Buffer.concat([Buffer.from("a,b\n1,"), Buffer.from(hex, "hex"), Buffer.from("\n")]);
  expect(await (await input(content, { encoding })).rows()).toEqual([{ a: "1", b: text }]);
});
