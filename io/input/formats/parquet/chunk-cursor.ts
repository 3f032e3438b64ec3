// Goes through the rows of a column chunk. It holds one data page, and the dictionary while pages refer to it.
import type { ColumnMetaData, DecodedArray } from "hyparquet";
import { getMaxRepetitionLevel } from "hyparquet/src/schema.js";
import { DataPage, type Entries } from "./data-page.js";
import { PageReader, type ChunkSource, type Page } from "./pages.js";
import { dictionaryIn, usesDictionary, type LeafColumn } from "./values.js";

const surplusError = (): Error => new Error("a page has more values than its row group has rows");

export class ChunkCursor {
  readonly isRepeated: boolean;
  private readonly pages: PageReader;
  private page: { readonly data: DataPage; readonly bytes: Uint8Array } | undefined;
  /** `bytes` is the pool's buffer of which the values are a view, if they are one. */
  private dictionary: { readonly values: DecodedArray; readonly bytes?: Uint8Array } | undefined;

  constructor(
    readonly chunk: ColumnMetaData,
    private readonly column: LeafColumn,
    private readonly from: ChunkSource,
    /** How many of the row group's rows have not been read. */
    private rowsLeft: number,
  ) {
    this.isRepeated = getMaxRepetitionLevel(column.schemaPath) > 0;
    this.pages = new PageReader(chunk, from);
  }

  /** How many of the next rows start in one page. */
  async rowsInPage(): Promise<number> {
    return (await this.neededPage()).rowsLeft;
  }

  /** Fills `target` from a flat column of numbers, with NaN for a null. */
  async readNumbers(target: Float64Array): Promise<void> {
    for (let done = 0; done < target.length;) {
      const page = this.openPage() ?? (await this.neededPage());
      const rows = target.subarray(done, done + page.left);
      page.readNumbers(rows);
      done += rows.length;
    }
    this.passRows(target.length);
  }

  /** The next rows of a flat column, by page. */
  async readFlat(rows: number): Promise<DecodedArray[]> {
    const parts: DecodedArray[] = [];
    for (let done = 0; done < rows; done += parts.at(-1)!.length) {
      const page = this.openPage() ?? (await this.neededPage());
      parts.push(page.readFlat(Math.min(rows - done, page.left)));
    }
    this.passRows(rows);
    return parts;
  }

  /** The entries of the next rows of a nested column, by page. */
  async readEntries(rows: number): Promise<Entries[]> {
    const parts: Entries[] = [];
    for (let wanted = rows; wanted > 0 || (this.isRepeated && !this.openPage());) {
      // The last row may go on in the next page.
      const page = wanted > 0 ? await this.neededPage() : await this.nextPage();
      if (page === undefined) break;
      const started = Math.min(wanted, page.rowsLeft);
      parts.push(page.readEntries(wanted));
      wanted -= started;
    }
    if (parts[0]!.repetitionLevels[0]) throw new Error("a page starts in the middle of a row");
    this.passRows(rows);
    return parts;
  }

  close(): void {
    this.dropPage();
    this.dropDictionary();
    this.pages.close();
  }

  /** Closes the cursor after the last row, so that the next column can have its buffers. */
  private passRows(rows: number): void {
    this.rowsLeft -= rows;
    if (this.rowsLeft > 0) return;
    if (this.openPage()) throw surplusError();
    this.close();
  }

  /** The page that is held, unless all of it has been read. */
  private openPage(): DataPage | undefined {
    return this.page?.data.left ? this.page.data : undefined;
  }

  private async neededPage(): Promise<DataPage> {
    const page = this.openPage() ?? (await this.nextPage());
    if (page === undefined) throw new Error("it has fewer values than its row group has rows");
    return page;
  }

  /** Moves to the next data page that is not empty, if there is one. */
  private async nextPage(): Promise<DataPage | undefined> {
    while (!this.openPage()) {
      this.dropPage();
      const page = await this.pages.next();
      if (page === undefined) return undefined;
      const { type, dictionary_page_header: ofDictionary, data_page_header, data_page_header_v2 } = page.header;
      const ofData = data_page_header ?? data_page_header_v2;
      if (ofDictionary) this.useDictionary(page);
      else if (ofData === undefined) throw new Error(`it has a page of the unknown kind ${type}`);
      else {
        // Writers give a dictionary up when it grows too large. The format lets them return to it, though.
        if (!usesDictionary(ofData.encoding)) this.dropDictionary();
        else if (!this.dictionary) await this.reloadDictionary();
        this.page = { data: new DataPage(page, this.column, this.dictionary?.values), bytes: page.bytes };
      }
    }
    return this.openPage();
  }

  private useDictionary({ header, bytes }: Page): void {
    this.dropDictionary();
    const values = dictionaryIn(bytes, header.dictionary_page_header!.num_values, this.column);
    const isView = ArrayBuffer.isView(values) && values.buffer === bytes.buffer;
    if (!isView) this.from.pool.release(bytes);
    this.dictionary = { values, bytes: isView ? bytes : undefined };
  }

  private async reloadDictionary(): Promise<void> {
    const pages = new PageReader(this.chunk, this.from);
    const first = await pages.next().finally(() => pages.close());
    if (first?.header.dictionary_page_header) this.useDictionary(first);
    else if (first) this.from.pool.release(first.bytes);
  }

  private dropPage(): void {
    if (this.page) this.from.pool.release(this.page.bytes);
    this.page = undefined;
  }

  private dropDictionary(): void {
    if (this.dictionary?.bytes) this.from.pool.release(this.dictionary.bytes);
    this.dictionary = undefined;
  }
}
