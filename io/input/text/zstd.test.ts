import { expect, test } from "vitest";
import { input } from "../fixtures.js";

/** What `zstd --check` makes of "x\n12\n": a header, one raw block and the checksum. */
const frame = "28b52ffd0458290000780a31320a63e7845a";
const skippable = "502a4d1802000000abcd";
const linesOf = async (hex) => (await input(Buffer.from(hex, "hex"))).lines();

test("frames are joined, and those that hold no data are passed over", async () => {
  expect(await linesOf(skippable + frame + skippable + frame)).toEqual(["x", "12", "x", "12"]);
});

test.each([
  [frame.replace("3132", "3133"), "its checksum is wrong"],
  [frame.slice(0, -2), "it ends within a frame"],
  [`${frame}00000000`, "something else follows a frame"],
])("%s is refused", async (hex, problem) => {
  await expect(linesOf(hex)).rejects.toThrow(`the zstd stream is cut off or damaged (${problem})`);
});
