// tfjs splits a CSV file into lines before it looks at quotes, and knows neither byte-order marks nor doubled quotes.
import { pipeline } from 'node:stream';
import * as tf from '@tensorflow/tfjs';
import { CsvError, parse } from 'csv-parse';
import { FulgurError, warnOnce } from '../base/errors.js';
import { replaceMembers } from './patch.js';

interface CsvDataset {
  input: { url?: unknown; iterator(): Promise<AsyncIterator<Uint8Array>> };
  hasHeader: boolean;
  delimiter: string;
  delimWhitespace: boolean;
  fullColumnNames: string[];
  columnConfigs?: Record<string, tf.data.ColumnConfig>;
  configuredColumnsOnly?: boolean;
  columnNames(): Promise<string[]>;
}

type Cell = string | number | undefined;

const nameOf = ({ input: { url } }: CsvDataset): string =>
  typeof url === 'string' && url.startsWith('file:') ? `'${url}'` : 'the CSV file';

const unreadable = (dataset: CsvDataset, problem: string, cause?: unknown): FulgurError =>
  new FulgurError('INVALID_DATA_SOURCE', `Cannot read ${nameOf(dataset)}: ${problem}.`, { cause });

async function* rowsOf(dataset: CsvDataset): AsyncGenerator<string[]> {
  const { input, delimiter, delimWhitespace } = dataset;
  const chunks = await input.iterator();
  const parser = parse({
    bom: true,
    delimiter,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_quotes: true,
    relax_column_count: true,
    // A run of spaces is one delimiter.
    cast: delimWhitespace && ((text, { quoting }) => (text || quoting ? text : null)),
  });
  // The parser passes on an error of either stream.
  pipeline({ [Symbol.asyncIterator]: () => chunks }, parser, () => {});
  try {
    for await (const row of parser as AsyncIterable<string[]>) yield row.filter((text) => text !== null);
  } catch (error) {
    throw error instanceof CsvError ? unreadable(dataset, error.message, error) : error;
  }
}

const isBlank = (text: string): boolean => text.trim() === '';

function checkEncoding(dataset: CsvDataset, text: string): string {
  if (!text.includes('\uFFFD')) return text;
  warnOnce('TEXT_NOT_UNICODE', `Some characters in ${nameOf(dataset)} read as \uFFFD. Save it as "CSV UTF-8".`);
  return text;
}

async function readHeader(this: CsvDataset): Promise<string[] | null> {
  if (!this.hasHeader) return null;
  for await (const row of rowsOf(this)) {
    if (row.every(isBlank)) continue;
    // Columns need names of their own. These are the ones that pandas gives.
    const needsNames = row.filter(isBlank).length > 1;
    return row.map((name, index) => (needsNames && isBlank(name) ? `Unnamed: ${index}` : checkEncoding(this, name)));
  }
  throw unreadable(this, 'it is empty');
}

function cellOf(text: string, dtype: tf.DataType | undefined): Cell {
  if (dtype === 'string') return text || undefined;
  if (isBlank(text)) return undefined;
  const number = Number(text);
  if (dtype === 'bool') return Number(number === 1 || text.trim().toLowerCase() === 'true');
  if (Number.isNaN(number)) return text;
  return dtype === 'int32' ? Math.floor(number) : number;
}

function elementOf(dataset: CsvDataset, row: readonly string[], rowNumber: number): tf.TensorContainer {
  const { fullColumnNames: names, columnConfigs, configuredColumnsOnly } = dataset;
  if (row.length !== names.length) {
    const counts = `row ${rowNumber} has ${row.length} fields, and there are ${names.length} columns`;
    throw unreadable(dataset, `${counts}. Check the row, and that the delimiter is '${dataset.delimiter}'`);
  }
  const xs: [string, Cell][] = [];
  const ys: [string, Cell][] = [];
  names.forEach((name, index) => {
    const config = columnConfigs && Object.hasOwn(columnConfigs, name) ? columnConfigs[name] : undefined;
    if (configuredColumnsOnly && !config) return;
    const cell = cellOf(checkEncoding(dataset, row[index]!), config?.dtype) ?? (config?.default as Cell);
    if (cell === undefined && (config?.required || config?.isLabel))
      throw unreadable(dataset, `the required column '${name}' is empty in row ${rowNumber}`);
    (config?.isLabel ? ys : xs).push([name, cell]);
  });
  return ys.length > 0 ? { xs: Object.fromEntries(xs), ys: Object.fromEntries(ys) } : Object.fromEntries(xs);
}

async function* elementsOf(dataset: CsvDataset): AsyncGenerator<tf.TensorContainer> {
  const emptyRow = dataset.fullColumnNames.map(() => '');
  let awaitsHeader = dataset.hasHeader;
  let rowNumber = 0;
  // A spreadsheet exports the empty rows below its table if they have a format, so they count only above a full one.
  const emptyRows: number[] = [];
  for await (const row of rowsOf(dataset)) {
    rowNumber++;
    if (row.every(isBlank)) {
      if (!awaitsHeader && row.length === emptyRow.length) emptyRows.push(rowNumber);
    } else if (awaitsHeader) {
      awaitsHeader = false;
    } else {
      for (const earlier of emptyRows.splice(0)) yield elementOf(dataset, emptyRow, earlier);
      yield elementOf(dataset, row, rowNumber);
    }
  }
}

async function iterator(this: CsvDataset): Promise<unknown> {
  await this.columnNames();
  // tfjs awaits each `next()`, though its types do not say so.
  return tf.data.generator(() => elementsOf(this) as unknown as Iterator<tf.TensorContainer>).iterator();
}

export function patchCsv(): void {
  replaceMembers<object>(tf.data.CSVDataset.prototype, { maybeReadHeaderLine: readHeader, iterator });
}
