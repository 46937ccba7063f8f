// One model's part of huggingface_hub's cache. Each entry appears by a rename, so no reader ever sees half of one.
import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { copyFile, mkdir, readdir, readFile, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import type { RemoteFile } from './client.js';
import { isCommit } from './names.js';
import type { Settings } from './settings.js';

export const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();

export class ModelCache {
  readonly #root: string;
  readonly #locks: string;

  constructor(
    name: string,
    private readonly settings: Settings,
  ) {
    const folder = `models--${name.replace('/', '--')}`;
    this.#root = join(settings.cacheDir, folder);
    this.#locks = join(settings.cacheDir, '.locks', folder);
  }

  pathOf(commit: string, file: string): string {
    return join(this.#root, 'snapshots', commit, file);
  }

  /** The cached commit that a revision stood for when it was last looked up. */
  async commitOf(revision: string): Promise<string | undefined> {
    const commit = isCommit(revision) ? revision : (await this.#read('refs', revision))?.trim();
    return isCommit(commit) && existsSync(this.pathOf(commit, '')) ? commit : undefined;
  }

  async noteCommit(revision: string, commit: string): Promise<void> {
    const previous = await this.commitOf(revision);
    if (revision === commit || previous === commit) return;
    if (previous) {
      const earlier = new Set([previous, ...(await this.earlierCommitsOf(revision))]);
      await this.#note([...earlier].join('\n'), '.fulgur', 'earlier', revision);
    }
    await this.#note(commit, 'refs', revision);
  }

  /** What the revision stood for before that, newest first. */
  async earlierCommitsOf(revision: string): Promise<string[]> {
    return (await this.#read('.fulgur', 'earlier', revision))?.split('\n').filter(isCommit) ?? [];
  }

  /** With this list, which Python does not keep, a file that the model lacks can be told offline from one not fetched. */
  async filesOf(commit: string): Promise<string[] | undefined> {
    return (await this.#read('.fulgur', commit))?.split('\n');
  }

  async noteFiles(commit: string, files: readonly string[]): Promise<void> {
    await this.#note(files.join('\n'), '.fulgur', commit);
  }

  isAbsent(commit: string, file: string): boolean {
    return isFile(join(this.#root, '.no_exist', commit, file));
  }

  async noteAbsent(commit: string, file: string): Promise<void> {
    await this.#note('', '.no_exist', commit, file);
  }

  /** Adds a file to a snapshot. Unless its bytes are here already, `fetch` writes and verifies them. */
  async add(commit: string, { path, hash, size }: RemoteFile, fetch: (target: string) => Promise<void>): Promise<void> {
    const blob = join(this.#root, 'blobs', hash);
    const pointer = this.pathOf(commit, path);
    const isWhole = () => isFile(blob) && (size === undefined || statSync(blob).size === size);
    await this.#exclusively(hash, async () => {
      if (isFile(pointer)) return;
      if (!isWhole()) await this.#publish(blob, fetch, hash);
      const copy = (target: string) => copyFile(blob, target);
      // Windows lets only some users make links.
      const link = (target: string) => symlink(relative(dirname(pointer), blob), target).catch(() => copy(target));
      await this.#publish(pointer, this.settings.symlinks ? link : copy, hash);
    });
  }

  #read(...parts: string[]): Promise<string | undefined> {
    return readFile(join(this.#root, ...parts), 'utf8').catch(() => undefined);
  }

  /** A cache that is shared read-only still serves, so a note that cannot be written is no error. */
  async #note(text: string, ...parts: string[]): Promise<void> {
    if ((await this.#read(...parts)) === text) return;
    await this.#publish(join(this.#root, ...parts), (target) => writeFile(target, text)).catch(() => {});
  }

  /** The draft lies apart, since Python takes whatever is in `refs` or `snapshots` for an entry. */
  async #publish(path: string, write: (draft: string) => Promise<void>, label = 'note'): Promise<void> {
    const drafts = join(this.#root, '.fulgur');
    const draft = join(drafts, `${label}.${randomUUID()}.incomplete`);
    await mkdir(drafts, { recursive: true });
    try {
      await write(draft);
      await mkdir(dirname(path), { recursive: true });
      await rename(draft, path);
    } catch (error) {
      // A process that took this one for dead has finished first, and cleared its draft away.
      if (!((error as NodeJS.ErrnoException).code === 'ENOENT' && isFile(path))) throw error;
    } finally {
      await rm(draft, { force: true });
    }
    if (label === 'note') return;
    // What killed processes left of this file.
    for (const left of await readdir(drafts))
      if (left.startsWith(`${label}.`)) await rm(join(drafts, left), { force: true });
  }

  /**
   * Spares the ranks of a job from each downloading the same bytes. Soundness does not depend on it, which is as well:
   * Python locks with flock, so neither side sees the other's locks.
   */
  async #exclusively(hash: string, work: () => Promise<void>): Promise<void> {
    await mkdir(this.#locks, { recursive: true });
    const options = { realpath: false, stale: 10_000, onCompromised() {} };
    const tryLock = () =>
      lock(join(this.#locks, `${hash}.fulgur`), options).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== 'ELOCKED') throw error;
      });
    let release = await tryLock();
    while (!release) release = await setTimeout(100).then(tryLock);
    try {
      await work();
    } finally {
      await release().catch(() => {});
    }
  }
}
