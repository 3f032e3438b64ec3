import { describe } from "vitest";
import { scratch } from "../../test/support/scratch.js";
import { testStorageConformance } from "../../test/support/storage-conformance.js";

describe("a folder", () => testStorageConformance(() => scratch()));
