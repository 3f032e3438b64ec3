import { expect, test } from "vitest";
import { checkInputOptions } from "./options.js";

test("options get one spelling, which passes the check again", () => {
  const options = checkInputOptions({ delimiter: ";", decimal: ",", encoding: "Latin1", maxRecordSize: "2Ki" });
  expect(options).toMatchObject({
    delimiter: "semicolon",
    decimal: "comma",
    encoding: "windows-1252",
    maxRecordSize: "2048",
  });
  expect(checkInputOptions(options)).toEqual(options);
});

test.each([
  [{ format: "xlsx" }, "--input-format"],
  [{ delimiter: "::" }, "--delimiter"],
  [{ decimal: "dot" }, "--decimal"],
  [{ headerLine: "0" }, "--header-line"],
  [{ columnNames: "a,a" }, "--column-names"],
  [{ encoding: "klingon" }, "--encoding"],
  [{ missing: "fill" }, "--missing"],
  [{ missingValues: "-999" }, "--missing-values"],
  [{ maxRecordSize: "1Gi" }, "--max-record-size"],
  [{ seperator: ";" }, 'no input option "seperator"'],
])("%j is refused", (given, named) => {
  expect(() => checkInputOptions(given)).toThrow(named);
});
