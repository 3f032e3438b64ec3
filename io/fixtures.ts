// Writes archives entry by entry, also those that no archiver would.
import { crc32 } from "node:zlib";
import { Header } from "tar";

/** Each entry has a `path`, and `text`, or a `type` and a `linkpath`. */
export function tarOf(entries) {
  const blocks = entries.flatMap(({ text = "", ...fields }) => {
    const header = new Header({ type: "File", mode: 0o644, size: text.length, ...fields });
    header.encode();
    return [header.block, Buffer.from(text.padEnd(Math.ceil(text.length / 512) * 512, "\0"))];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

function littleEndian(...fields) {
  return Buffer.concat(
    fields.map(([size, value]) => {
      const bytes = Buffer.alloc(size);
      bytes.writeUIntLE(value, 0, size);
      return bytes;
    }),
  );
}

/** As `tarOf`, with the entries stored as they are. */
export function zipOf(entries) {
  const [bodies, listing] = [[], []];
  for (const { path, linkpath, text = linkpath ?? "", mode = linkpath ? 0o120777 : 0o100644 } of entries) {
    const offset = Buffer.concat(bodies).length;
    const sizes = littleEndian([4, crc32(text)], [4, text.length], [4, text.length], [2, path.length], [2, 0]);
    const common = Buffer.concat([littleEndian([2, 20], [4, 0], [4, 0]), sizes]);
    bodies.push(littleEndian([4, 0x04034b50]), common, Buffer.from(path + text));
    const place = littleEndian([6, 0], [4, mode * 2 ** 16], [4, offset]);
    listing.push(littleEndian([4, 0x02014b50], [2, 0x0314]), common, place, Buffer.from(path));
  }
  const [body, directory] = [Buffer.concat(bodies), Buffer.concat(listing)];
  const counts = littleEndian([4, 0x06054b50], [4, 0], [2, entries.length], [2, entries.length]);
  return Buffer.concat([body, directory, counts, littleEndian([4, directory.length], [4, body.length], [2, 0])]);
}
