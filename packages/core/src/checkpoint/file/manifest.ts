// What a checkpoint adds to a safetensors header: the format version, the structure and the checksums.
import { isDeepStrictEqual } from 'node:util';
import { crc32 } from 'node:zlib';
import { FulgurError, messageOf, scoped } from '@fulgur/runtime';
import { checkEntries, damaged, encodeHeader, type Entry, type Header } from './layout.js';
import { checkLimits, measureJson, SUSPECT } from './limits.js';
import { FORMAT_VERSION } from './migrations.js';
import { entryTypeOf, type ArrayReference } from './stored-array.js';
import { unflatten, type Json } from './structure.js';

const VERSION = 'fulgur.version';
const HEADER_CHECKSUM = 'fulgur.header_crc32';
const DATA_CHECKSUMS = 'fulgur.data_crc32';
const STRUCTURE = 'fulgur.structure';

export interface StoredArray extends Entry {
  reference: ArrayReference;
  checksum: number;
}

export interface Manifest {
  version: number;
  structure: Json;
  /** In the order of their data. */
  arrays: StoredArray[];
}

const DIGITS = 8;
const hex = (checksum: number): string => checksum.toString(16).padStart(DIGITS, '0');

/** Where the header's own checksum is, and what it should be. It covers every byte before the data but itself. */
function headerChecksum(bytes: Buffer): { position: number; digits: string } {
  const key = `"${HEADER_CHECKSUM}":"`;
  const position = bytes.indexOf(key) + key.length;
  return { position, digits: hex(crc32(bytes.subarray(position + DIGITS), crc32(bytes.subarray(0, position)))) };
}

/** The length does not depend on the checksums, so room can be left for a header before they are known. */
export function encodeManifest(structure: Json, entries: readonly Entry[], checksums: readonly number[] = []): Buffer {
  const bytes = encodeHeader(entries, {
    [VERSION]: String(FORMAT_VERSION),
    [HEADER_CHECKSUM]: hex(0),
    [DATA_CHECKSUMS]: JSON.stringify(Object.fromEntries(entries.map(({ name }, i) => [name, hex(checksums[i] ?? 0)]))),
    [STRUCTURE]: JSON.stringify(structure),
  });
  const { position, digits } = headerChecksum(bytes);
  bytes.write(digits, position);
  return bytes;
}

function versionOf(source: string, { metadata }: Header): number {
  if (metadata[VERSION] === undefined && metadata[STRUCTURE] === undefined) {
    throw new FulgurError(
      'CHECKPOINT_FOREIGN',
      `Cannot load ${source}: it is a plain safetensors file, not a Fulgur checkpoint. Read it with loadSafetensors.`,
    );
  }
  const version = Number(metadata[VERSION]);
  if (!Number.isInteger(version) || version < 1) throw damaged(source, 'its format version was altered');
  if (version > FORMAT_VERSION) {
    throw new FulgurError(
      'CHECKPOINT_TOO_NEW',
      `Cannot load ${source}: its format version is ${version}, and this Fulgur reads up to ${FORMAT_VERSION}. ` +
        'Upgrade Fulgur.',
    );
  }
  return version;
}

/** Checks everything that can be checked without reading the data. */
export function decodeManifest(source: string, header: Header, size: number): Manifest {
  const { bytes, metadata } = header;
  const version = versionOf(source, header);
  if (metadata[HEADER_CHECKSUM] !== headerChecksum(bytes).digits) {
    throw damaged(source, 'its header was altered, and no longer matches its checksum');
  }
  const entries = checkEntries(source, header, size);
  // Its lists may be as long as the header has room for.
  const nesting = measureJson(String(metadata[STRUCTURE]))['levels of nesting'];
  checkLimits(`load ${source}`, { 'levels of nesting': nesting }, SUSPECT);
  checkLimits(`load ${source}`, measureJson(String(metadata[DATA_CHECKSUMS])), SUSPECT);
  try {
    const structure = JSON.parse(metadata[STRUCTURE] as string) as Json;
    const checksums = JSON.parse(metadata[DATA_CHECKSUMS] as string) as Record<string, string>;
    const references = new Map<string, ArrayReference>();
    unflatten(structure, (reference) => references.set(reference.name, reference));
    if (references.size !== entries.length) {
      throw new RangeError(`it names ${references.size} arrays, and ${entries.length} are stored`);
    }
    const arrays = entries.map((entry) => {
      const reference = references.get(entry.name);
      if (!reference || !describes(reference, entry)) throw new TypeError(`it does not describe '${entry.name}'`);
      return { ...entry, reference, checksum: Number(`0x${checksums[entry.name]}`) };
    });
    return { version, structure, arrays };
  } catch (error) {
    throw damaged(source, `its structure is malformed (${messageOf(error)})`, error);
  }
}

function describes(reference: ArrayReference, entry: Entry): boolean {
  const { dtype, shape = entry.shape } = entryTypeOf(reference);
  return dtype === entry.dtype && isDeepStrictEqual(shape, entry.shape);
}

export function checkData(source: string, array: StoredArray, checksum: number): void {
  if (checksum === array.checksum) return;
  throw damaged(source, `the data of '${array.name}' was altered, and no longer matches its checksum`);
}

/** The stored value, with each array made by `make`. A failure leaves no tensor behind. */
export function assemble({ structure, arrays }: Manifest, make: (array: StoredArray) => unknown): unknown {
  const made = scoped(() => new Map(arrays.map((array) => [array.name, make(array)])));
  return unflatten(structure, ({ name }) => made.get(name));
}
