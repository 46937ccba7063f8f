// Chooses the folder of a run, and keeps the small record in it that tells a resumed run whether to continue there.
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { replaceWhole } from './files.js';

export type Version = number | string;

interface RunRecord {
  /** Tells this run from an unrelated one with the same version number. */
  id: string;
  /** The highest step of the run, once it has ended well. */
  finishedAtStep?: number;
}

const RECORD = '.run.json';

export const pathOfVersion = (root: string, version: Version): string =>
  join(root, typeof version === 'string' ? version : `version_${version}`);

export function versionsIn(root: string): number[] {
  const names = existsSync(root) ? readdirSync(root) : [];
  return names.flatMap((name) => /^version_(\d{1,15})$/.exec(name)?.[1] ?? []).map(Number);
}

/** One more than the highest version in `root`. */
export const nextVersion = (root: string): number =>
  versionsIn(root).reduce((next, version) => Math.max(next, version + 1), 0);

function readRecord(folder: string): RunRecord | undefined {
  try {
    return (JSON.parse(readFileSync(join(folder, RECORD), 'utf8')) as RunRecord | null) ?? undefined;
  } catch {
    // Without a record, a folder is just never continued.
    return undefined;
  }
}

export class RunFolder {
  readonly path: string;
  #record: RunRecord;

  private constructor(
    root: string,
    readonly version: Version,
  ) {
    this.path = pathOfVersion(root, version);
    const record = readRecord(this.path);
    this.#record = record ?? { id: randomUUID() };
    if (!record) this.#store(this.#record);
  }

  static open(root: string, version: Version): RunFolder {
    mkdirSync(pathOfVersion(root, version), { recursive: true });
    return new RunFolder(root, version);
  }

  /** Only one process can make a given folder, so runs that start together get different versions. */
  static claimNext(root: string): RunFolder {
    mkdirSync(root, { recursive: true });
    for (let version = nextVersion(root); ; version++) {
      try {
        mkdirSync(pathOfVersion(root, version));
        return new RunFolder(root, version);
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
      }
    }
  }

  /** The folder that a checkpoint's run wrote, unless it is gone or that run went on past `step` and finished. */
  static toContinue(root: string, version: number, id: unknown, step: number): RunFolder | undefined {
    // It may have been given another number since.
    for (const candidate of [version, ...versionsIn(root)]) {
      const record = readRecord(pathOfVersion(root, candidate));
      if (!record || record.id !== id) continue;
      return (record.finishedAtStep ?? -Infinity) > step ? undefined : new RunFolder(root, candidate);
    }
    return undefined;
  }

  get id(): string {
    return this.#record.id;
  }

  get isIntact(): boolean {
    return readRecord(this.path)?.id === this.id;
  }

  /** Makes the folder and its record again. Returns false if another run has taken the name. */
  restore(): boolean {
    if (readRecord(this.path)) return false;
    mkdirSync(this.path, { recursive: true });
    this.#store(this.#record);
    return true;
  }

  /** `undefined` marks the run as going on. */
  markFinishedAt(step: number | undefined): void {
    if (step !== this.#record.finishedAtStep) this.#store({ id: this.id, finishedAtStep: step });
  }

  #store(record: RunRecord): void {
    replaceWhole(join(this.path, RECORD), `${JSON.stringify(record)}\n`);
    this.#record = record;
  }
}
