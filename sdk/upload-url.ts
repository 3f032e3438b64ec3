/** A name that is one step of a path. It tells the file's format, and stands in messages. */
const pattern = /^upload:\/\/([0-9a-f]{64})\/(?!\.\.?$)([^/\p{Cc}]{1,255})$/u;

/** Stands for an uploaded file wherever a job takes a path to read. */
export const uploadUrl = (id: string, name: string): string => `upload://${id}/${name.replace(/\p{Cc}/gu, "_")}`;

export function parseUploadUrl(path: string): { id: string; name: string } | undefined {
  const [, id, name] = pattern.exec(path) ?? [];
  return id && name && Buffer.byteLength(name) < 256 ? { id, name } : undefined;
}
