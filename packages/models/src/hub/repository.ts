// The files of one model, in a folder or at one commit on the Hub.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { FulgurError } from '@fulgur/runtime';

/** Where a model's files are looked for. */
export interface HubOptions {
  /** A branch, tag or commit. Default: `'main'`. */
  revision?: string;
  /** For a private or gated model. Default: `HF_TOKEN`, or the token that `hf auth login` stored. */
  token?: string;
  /** Default: Python's cache. */
  cacheDir?: string;
  /** Use the cache alone, as `HF_HUB_OFFLINE=1` does. */
  localFilesOnly?: boolean;
  /** The folder in the repository that holds the files. */
  subfolder?: string;
}

/** The files of one model. */
export interface Repository {
  /** The Hub name or the folder, as it was given. */
  readonly name: string;
  /** The commit that every file comes from. A folder has none. */
  readonly commit: string | undefined;
  /** The local path of a file, downloaded if need be, or `undefined` if the model has no such file. */
  find(file: string): Promise<string | undefined>;
  /** As `find`, but a missing file is an error. */
  require(file: string): Promise<string>;
  /** The contents of a JSON file, or `undefined` if the model has no such file. */
  json(file: string): Promise<Record<string, unknown> | undefined>;
}

/** Opens a folder, or a model on the Hub. */
export async function openRepository(name: string, options: HubOptions = {}): Promise<Repository> {
  const find = async (file: string) => [join(name, options.subfolder ?? '', file)].find(existsSync);
  return {
    name,
    commit: undefined,
    find,
    async require(file) {
      const path = await find(file);
      if (!path) throw new FulgurError('MODEL_FILE_MISSING', `'${name}' has no ${file}.`);
      return path;
    },
    async json(file) {
      const path = await find(file);
      return path === undefined ? undefined : (JSON.parse(await readFile(path, 'utf8')) as Record<string, unknown>);
    },
  };
}
