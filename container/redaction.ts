// Hides a job's secrets in text, also where they were escaped or encoded on their way there.

/** Replaces each secret by `[NAME]`. With `maxLength` it also cuts the text, after it has looked at all of it. */
export type Redactor = (text: string, maxLength?: number) => string;

/** A long secret is looked for in pieces, so that it is still hidden when only its start was printed. */
const pieceLength = 256;
/** Whoever must cut a text before its secrets are hidden keeps this much more. It holds a piece in any encoding. */
export const secretLookahead = 16 * pieceLength;
/**
 * Each line of a secret is also hidden by itself. One that is shorter than `longLineLength` is hidden only where it is a
 * whole word, and one that is shorter than `minLineLength` only as part of the whole secret.
 */
const longLineLength = 8;
const minLineLength = 3;
/** How many encodings may lie on top of each other, as in a URL inside JSON inside JSON. */
const maxLayers = 3;

/** These are hidden though no job names them. A short value is left alone: test servers use ordinary words as keys. */
const s3Secrets = ["LOCKSTEP_S3_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
const minS3SecretLength = 16;

interface Secret {
  readonly label: string;
  readonly pieces: readonly string[];
  readonly words: readonly string[];
  /** The base64url of each run of a few bytes. Any base64 of the secret holds some, whatever its alignment. */
  readonly base64Groups: ReadonlySet<string>;
  readonly base64GroupLength: number;
}

interface Match {
  readonly start: number;
  readonly end: number;
  readonly label: string;
}

interface Encoding {
  readonly escape: RegExp;
  decode(escape: string): string;
}

const controls: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

const encodings: readonly Encoding[] = [
  // String literals, as JSON and util.inspect write them. The latter joins the lines of a long string with `+`.
  {
    escape: /\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|.)|['"`] \+\n *['"`]/g,
    decode(escape) {
      if (!escape.startsWith("\\")) return "";
      if (escape.length > 2) return String.fromCharCode(parseInt(escape.slice(2), 16));
      return controls[escape.charAt(1)] ?? escape.charAt(1);
    },
  },
  // URLs and forms. One match is the UTF-8 of one character.
  {
    escape: /%[0-7][\da-f]|%[c-f][\da-f](?:%[89ab][\da-f]){1,3}/gi,
    decode: (escape) => Buffer.from(escape.replaceAll("%", ""), "hex").toString(),
  },
];

function piecesOf(text: string): string[] {
  return Array.from({ length: Math.ceil(text.length / pieceLength) }, (_, index) =>
    text.slice(0, (index + 1) * pieceLength).slice(-pieceLength),
  );
}

function describeSecret(name: string, value: string): Secret {
  const label = `[${name}]`;
  // A secret of several lines, such as a key, is often logged a line at a time.
  const lines = value.split(/[\r\n]/).map((line) => line.trim());
  const texts = [value, ...lines.filter((line) => line.length >= longLineLength)];
  const asInForms = texts.map((text) => text.replaceAll(" ", "+"));
  const bytes = Buffer.from(value);
  const groupBytes = bytes.length >= 8 ? 6 : 3;
  const groups = Array.from({ length: bytes.length - groupBytes + 1 }, (_, start) =>
    bytes.toString("base64url", start, start + groupBytes),
  );
  return {
    label,
    // The label is replaced by itself, so that a text can be redacted twice even if the name contains the value.
    pieces: [...new Set([label, ...texts, ...asInForms].flatMap(piecesOf))],
    words: lines.filter((line) => line.length >= minLineLength && line.length < longLineLength),
    base64Groups: new Set(groups),
    base64GroupLength: (groupBytes / 3) * 4,
  };
}

function* occurrences(text: string, part: string, label: string): Generator<Match> {
  for (let start = text.indexOf(part); start >= 0; start = text.indexOf(part, start + part.length)) {
    yield { start, end: start + part.length, label };
  }
}

function hasBase64Of(run: string, { base64Groups, base64GroupLength }: Secret): boolean {
  const urlSafe = run.replaceAll("+", "-").replaceAll("/", "_");
  for (let end = base64GroupLength; end <= urlSafe.length; end++) {
    if (base64Groups.has(urlSafe.slice(end - base64GroupLength, end))) return true;
  }
  return false;
}

function* findUnescaped(text: string, secret: Secret): Generator<Match> {
  const { label } = secret;
  for (const piece of secret.pieces) yield* occurrences(text, piece, label);
  for (const word of secret.words) {
    for (const match of occurrences(text, word, label)) {
      if (!/[\p{L}\p{N}]/u.test(text.charAt(match.start - 1) + text.charAt(match.end))) yield match;
    }
  }
  // The whole run of base64 is hidden, since the characters at a secret's edges hold some of its bits.
  for (const { 0: run, index: start } of text.matchAll(/[\w+/-]+={0,2}/g)) {
    if (run.length >= secret.base64GroupLength && hasBase64Of(run, secret)) {
      yield { start, end: start + run.length, label };
    }
  }
}

/** For each character of the decoded text, and for its end, the place in `text` that it came from. */
function originsIn(text: string, encoding: Encoding): Uint32Array {
  const origins = new Uint32Array(text.length + 1);
  let count = 0;
  let next = 0;
  for (const { 0: escape, index } of text.matchAll(encoding.escape)) {
    while (next < index) origins[count++] = next++;
    for (let left = encoding.decode(escape).length; left > 0; left--) origins[count++] = index;
    next += escape.length;
  }
  while (next <= text.length) origins[count++] = next++;
  return origins;
}

/** Decoding the text finds a secret whichever characters its encoder chose to escape. */
function* find(text: string, secrets: readonly Secret[], layers: number): Generator<Match> {
  for (const secret of secrets) yield* findUnescaped(text, secret);
  if (layers === 0) return;
  for (const encoding of encodings) {
    const decoded = text.replace(encoding.escape, (escape) => encoding.decode(escape));
    if (decoded === text) continue;
    let origins: Uint32Array | undefined;
    for (const { start, end, label } of find(decoded, secrets, layers - 1)) {
      origins ??= originsIn(text, encoding);
      yield { start: origins[start]!, end: origins[end]!, label };
    }
  }
}

/** What `redactor` returns where there is no secret. */
export const noSecrets: Redactor = (text, maxLength) => text.slice(0, maxLength);

/** Hides the values of the named variables. */
export function redactor(names: readonly string[], env: NodeJS.ProcessEnv): Redactor {
  const secrets = [...names, ...s3Secrets.filter((name) => (env[name] ?? "").length >= minS3SecretLength)]
    .filter((name) => env[name])
    .map((name) => describeSecret(name, env[name]!));
  if (secrets.length === 0) return noSecrets;
  return (text, maxLength = Infinity) => {
    const matches = [...find(text.slice(0, maxLength + secretLookahead), secrets, maxLayers)];
    let shown = "";
    let doneUpTo = 0;
    let lastLabel: string | undefined;
    for (const { start, end, label } of matches.sort((a, b) => a.start - b.start || b.end - a.end)) {
      if (start >= maxLength) break;
      const continuesLast = start < doneUpTo || (start === doneUpTo && label === lastLabel);
      if (!continuesLast) shown += text.slice(doneUpTo, start) + label;
      doneUpTo = Math.max(doneUpTo, end);
      lastLabel = label;
    }
    return (shown + text.slice(doneUpTo, maxLength)).slice(0, maxLength);
  };
}
