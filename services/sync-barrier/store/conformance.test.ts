import { describe } from "vitest";
import { scratch } from "../../../test/support/scratch.js";
import { testStoreConformance } from "../../../test/support/store-conformance.js";

describe("the embedded store", () => testStoreConformance(() => ({ journalFolder: scratch() })));
