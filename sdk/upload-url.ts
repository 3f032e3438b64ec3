/** After the upload's id comes the file's name, which tells its format and appears in messages. */
const uploadUrlPattern = /^upload:\/\/([0-9a-f]{64})\/(?!\.\.?$)([^/\p{Cc}]{1,255})$/u;

/** Makes the URL that stands for an uploaded file wherever a job takes a path to read. */
export const uploadUrl = (id: string, name: string): string => `upload://${id}/${name.replace(/\p{Cc}/gu, "_")}`;

export function parseUploadUrl(path: string): { id: string; name: string } | undefined {
  const [, id, name] = uploadUrlPattern.exec(path) ?? [];
  return id && name && Buffer.byteLength(name) < 256 ? { id, name } : undefined;
}
