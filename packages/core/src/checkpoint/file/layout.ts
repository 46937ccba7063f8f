// The safetensors layout: the header's length in 8 bytes, a JSON header, then every entry's values with no gaps.
import { describeValue, FulgurError, isPlainObject, MAX_RANK, messageOf } from '@fulgur/runtime';
import { checkLimits, measureJson, SUSPECT } from './limits.js';

export const LENGTH_BYTES = 8;

// prettier-ignore
const ELEMENT_BYTES = {
  F64: 8, I64: 8, U64: 8, F32: 4, I32: 4, U32: 4, F16: 2, BF16: 2, I16: 2, U16: 2, I8: 1, U8: 1, BOOL: 1,
} as const;

export type Dtype = keyof typeof ELEMENT_BYTES;

export interface EntryPlan {
  name: string;
  dtype: Dtype;
  shape: number[];
  values(): NodeJS.TypedArray;
}

export interface Entry {
  name: string;
  dtype: Dtype;
  shape: number[];
  /** From the start of the data. */
  offset: number;
  byteLength: number;
}

export interface Header {
  /** The file up to where the data starts. */
  bytes: Buffer;
  metadata: Record<string, unknown>;
  /** The entries as parsed, before {@link checkEntries}. */
  table: Record<string, unknown>;
}

const byteLengthOf = (dtype: Dtype, shape: readonly number[]): number =>
  shape.reduce((product, size) => product * size, ELEMENT_BYTES[dtype] as number);

/** Places the widest types first, which aligns every entry without padding. */
export function arrange(plans: readonly EntryPlan[]): (EntryPlan & Entry)[] {
  let end = 0;
  return plans
    .toSorted((a, b) => ELEMENT_BYTES[b.dtype] - ELEMENT_BYTES[a.dtype])
    .map((plan) => {
      const byteLength = byteLengthOf(plan.dtype, plan.shape);
      end += byteLength;
      return { ...plan, offset: end - byteLength, byteLength };
    });
}

/** Everything that comes before the data. */
export function encodeHeader(entries: readonly Entry[], metadata: Readonly<Record<string, string>>): Buffer {
  const table = entries.map(({ name, dtype, shape, offset, byteLength }): [string, object] => [
    name,
    { dtype, shape, data_offsets: [offset, offset + byteLength] },
  ]);
  const json = JSON.stringify({ __metadata__: metadata, ...Object.fromEntries(table) });
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  const remedy = 'Put long lists of numbers and long texts in typed arrays or tensors, which are stored outside it.';
  checkLimits('save the file', { bytes: length }, remedy);
  checkLimits('save the file', measureJson(json), 'Save fewer tensors in one file.');
  const bytes = Buffer.alloc(LENGTH_BYTES + length, ' ');
  bytes.writeBigUInt64LE(BigInt(length));
  bytes.write(json, LENGTH_BYTES);
  return bytes;
}

export function damaged(source: string, reason: string, cause?: unknown): FulgurError {
  const message = `Cannot load ${source}: ${reason}. Use another copy, or an earlier checkpoint.`;
  return new FulgurError('CHECKPOINT_CORRUPT', message, { cause });
}

const truncated = (source: string, size: number, expected: number | string): FulgurError =>
  damaged(source, `it is truncated, with ${size} bytes of ${expected}`);

/** How much of a file {@link dataStartOf} wants to see. */
export const OPENING_BYTES = 64;

function describeForeign(opening: Buffer): string {
  const text = opening.toString('latin1', 0, OPENING_BYTES);
  const convert = 'Save its weights with safetensors.torch.save_file, and read them with loadSafetensors.';
  if (text.startsWith('PK\x03\x04')) return `it is a zip archive, such as torch.save writes. ${convert}`;
  if (text.startsWith('\x80\x02')) return `it is a Python pickle, such as torch.save used to write. ${convert}`;
  if (text.startsWith('version https://git-lfs')) return 'it is a Git LFS pointer. Fetch the file with git lfs pull.';
  return 'it is not in the safetensors layout. Check the path.';
}

/** Judges a file by its first bytes and its size, before anything is allocated for it. */
export function dataStartOf(source: string, opening: Buffer, size: number): number {
  if (size <= LENGTH_BYTES) throw truncated(source, size, `at least ${LENGTH_BYTES + 2}`);
  if (opening[LENGTH_BYTES] !== '{'.charCodeAt(0)) {
    throw new FulgurError('CHECKPOINT_FOREIGN', `Cannot load ${source}: ${describeForeign(opening)}`);
  }
  const length = Number(opening.readBigUInt64LE());
  checkLimits(`load ${source}`, { bytes: length }, SUSPECT);
  const dataStart = LENGTH_BYTES + length;
  if (dataStart > size) throw truncated(source, size, `at least ${dataStart}`);
  return dataStart;
}

export function parseHeader(source: string, bytes: Buffer): Header {
  const json = bytes.toString('utf8', LENGTH_BYTES);
  checkLimits(`load ${source}`, measureJson(json), SUSPECT);
  try {
    const { __metadata__, ...table } = JSON.parse(json) as Record<string, unknown>;
    return { bytes, metadata: isPlainObject(__metadata__) ? __metadata__ : {}, table };
  } catch (error) {
    throw damaged(source, `its header is not valid JSON (${messageOf(error)})`, error);
  }
}

const isSizes = (value: unknown): value is number[] =>
  Array.isArray(value) && value.every((size) => Number.isSafeInteger(size) && size >= 0);

function checkEntry(source: string, name: string, row: unknown): Entry {
  const { dtype, shape, data_offsets: offsets } = isPlainObject(row) ? row : ({} as Record<string, unknown>);
  if (typeof dtype !== 'string' || !isSizes(shape) || !isSizes(offsets) || offsets.length !== 2) {
    throw damaged(source, `the header's entry for '${name}' is malformed: ${describeValue(row)}`);
  }
  if (!Object.hasOwn(ELEMENT_BYTES, dtype)) {
    throw new FulgurError(
      'CHECKPOINT_UNSUPPORTED_VALUE',
      `Cannot load ${source}: '${name}' has the type ${dtype}. ` +
        `Save it as one of ${Object.keys(ELEMENT_BYTES).join(', ')}.`,
    );
  }
  const [offset, end] = offsets as [number, number];
  const byteLength = byteLengthOf(dtype as Dtype, shape);
  if (end - offset !== byteLength) {
    throw damaged(
      source,
      `'${name}' has ${end - offset} bytes, and ${dtype} [${shape.slice(0, MAX_RANK).join(', ')}] takes ${byteLength}`,
    );
  }
  return { name, dtype: dtype as Dtype, shape, offset, byteLength };
}

/** The header's entries in the order of their data, which they must cover exactly. */
export function checkEntries(source: string, { bytes, table }: Header, size: number): Entry[] {
  const entries = Object.entries(table)
    .map(([name, row]) => checkEntry(source, name, row))
    .sort((a, b) => a.offset - b.offset || a.byteLength - b.byteLength);
  let end = 0;
  for (const { name, offset, byteLength } of entries) {
    if (offset !== end) throw damaged(source, `the data of '${name}' starts at ${offset} instead of ${end}`);
    end += byteLength;
  }
  const expected = bytes.length + end;
  if (size < expected) throw truncated(source, size, expected);
  if (size > expected) throw damaged(source, `it has ${size - expected} extra bytes at its end`);
  return entries;
}
