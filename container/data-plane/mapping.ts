// Maps files into memory, which Node cannot do by itself. It calls the C library through `koffi`, an optional package
// with a prebuilt addon. Whoever uses this must be able to do without.
import { createRequire } from "node:module";
import { mappedBuffers } from "../../engine/values/buffers.js";

/** Linux's numbers, which are the same on both of these processors. */
const processors = ["x64", "arm64"];
const readAndWrite = 0x3;
const Flag = { shared: 0x1, private: 0x2, fixed: 0x10, anonymous: 0x20 } as const;
const mapFailed = 2n ** 64n - 1n;

/** As much of `koffi` as is used here. Its own types are missing where it is not installed. */
interface Koffi {
  load(library: null): { func(declaration: string): (...args: unknown[]) => unknown };
  view(address: bigint, length: number): ArrayBuffer;
}

export interface Mapping {
  /** Touching a byte past the end of the file ends the process, so the file must never shrink. */
  readonly bytes: Uint8Array;
  /** Lets go of the file. A view of `bytes` that is still around stays safe to touch, but loses its content. */
  release(): void;
}

/** Undefined if the system refuses. */
export type MapFile = (fd: number, length: number) => Mapping | undefined;

function mapperOn(koffi: Koffi): MapFile {
  const libc = koffi.load(null);
  const mmap = libc.func("void *mmap(void *, size_t, int, int, int, long)");
  const munmap = libc.func("int munmap(void *, size_t)");
  // Addresses are given back only once nothing views them, so no view can outlive its mapping.
  const unviewed = new FinalizationRegistry<[bigint, number]>((range) => void munmap(...range));
  return (fd, length) => {
    const address = mmap(null, length, readAndWrite, Flag.shared, fd, 0) as bigint;
    if (address === mapFailed) return undefined;
    const buffer = koffi.view(address, length);
    unviewed.register(buffer, [address, length]);
    mappedBuffers.add(buffer);
    return {
      bytes: new Uint8Array(buffer),
      // Untouched memory takes the file's place. Reading the length from the buffer keeps that alive until then.
      release: () =>
        void mmap(address, buffer.byteLength, readAndWrite, Flag.private | Flag.fixed | Flag.anonymous, -1, 0),
    };
  };
}

/** Takes about 25 ms. Undefined on another system, and where `koffi` is not installed or does not load. */
export function loadMapper(load = (): unknown => createRequire(import.meta.url)("koffi")): MapFile | undefined {
  if (process.platform !== "linux" || !processors.includes(process.arch)) return undefined;
  try {
    return mapperOn(load() as Koffi);
  } catch {
    return undefined;
  }
}
