import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { appendWhole, replaceWhole } from '../files.js';
import type { LogWriter } from '../file-logger.js';
import { Overlap, type IsSuperseded } from '../overlap.js';
import { encodeFileVersion, entriesOfEvent } from './messages.js';
import { frame, recordsOf } from './records.js';

export interface LoggedEvent {
  tag: string;
  step: number;
  payload: Uint8Array;
}

const FILE_PREFIX = 'events.out.tfevents.';
/** TensorBoard reads only files with `tfevents` in their names. */
const SUPERSEDED = 'events.superseded';
/** A resumed run reads earlier files whole, so none grows much past this. */
const FILE_BYTES = 64 * 2 ** 20;

let lastFileTime = 0;

/** TensorBoard reads a folder's files in the order of their names. */
function nextFileName(): string {
  lastFileTime = Math.max(Date.now(), lastFileTime + 1);
  return `${FILE_PREFIX}${(lastFileTime / 1000).toFixed(3)}.${process.pid}`;
}

/**
 * A folder's event files. What a later run logs again is taken out of the earlier files. TensorBoard's own purge event
 * would not do: it drops every tag from a step on, also those that the run does not write again.
 */
export class EventFiles implements LogWriter<LoggedEvent> {
  readonly overlap = new Overlap();
  readonly #folder: string;
  readonly #earlierFiles: string[];
  readonly #written = new Set<string>();
  #current: { path: string; bytes: number } | undefined;

  constructor(folder: string) {
    mkdirSync(folder, { recursive: true });
    this.#folder = folder;
    const names = readdirSync(folder).filter((name) => name.startsWith(FILE_PREFIX));
    this.#earlierFiles = names.sort().map((name) => join(folder, name));
    for (const path of this.#earlierFiles) {
      for (const { payload } of recordsOf(readFileSync(path))) {
        for (const [tag, step] of payload ? entriesOfEvent(payload) : []) this.overlap.addEarlier(tag, step);
      }
    }
  }

  get isGone(): boolean {
    return this.#current !== undefined && !existsSync(this.#current.path);
  }

  has(tag: string): boolean {
    return this.#written.has(tag) || this.overlap.hasEarlier(tag);
  }

  write(events: readonly LoggedEvent[]): void {
    const entries = events.map(({ tag, step }) => [tag, step] as const);
    this.overlap.write(
      entries,
      (isSuperseded) => this.#setAside(isSuperseded),
      () => this.#append(events),
    );
  }

  #append(events: readonly LoggedEvent[]): void {
    const records = events.map(({ payload }) => frame(payload));
    let file = this.#current;
    if (!file || file.bytes > FILE_BYTES) {
      file = { path: join(this.#folder, nextFileName()), bytes: 0 };
      records.unshift(frame(encodeFileVersion()));
    }
    const data = Buffer.concat(records);
    appendWhole(file.path, data);
    this.#current = { path: file.path, bytes: file.bytes + data.length };
    for (const { tag } of events) this.#written.add(tag);
  }

  #setAside(isSuperseded: IsSuperseded): void {
    for (const path of this.#earlierFiles.filter(existsSync)) {
      const kept: Buffer[] = [];
      const moved: Buffer[] = [];
      for (const { record, payload } of recordsOf(readFileSync(path))) {
        const going = payload && entriesOfEvent(payload).filter((entry) => isSuperseded(...entry)).length > 0;
        (going ? moved : kept).push(record);
      }
      if (moved.length === 0) continue;
      appendWhole(join(this.#folder, SUPERSEDED), Buffer.concat(moved));
      replaceWhole(path, Buffer.concat(kept));
    }
  }
}
