// Keeps two runs, in one process or in several, from choosing the same free name. A claim is a hidden file beside the
// checkpoint, which only one of them can make. The lock libraries listen for signals, which are the Trainer's to handle.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { basename, dirname, isAbsolute, join } from 'node:path';

const SUFFIX = '.fulgur-claim';
/** Another machine's process cannot be asked whether it lives, so its claim lapses after this long unrenewed. */
const LAPSES_AFTER_MS = 24 * 60 * 60 * 1000;

const claimOf = (path: string): string => join(dirname(path), `.${basename(path)}${SUFFIX}`);

function isRunning(pid: number, ageMs: number): boolean {
  // A restarted container gives its process the same id each time.
  if (pid === process.pid) return ageMs <= process.uptime() * 1000;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

function removeIfLapsed(claim: string, lapsesAfterMs: number): void {
  try {
    const [host, pid] = readFileSync(claim, 'utf8').split('\n');
    const ageMs = Date.now() - statSync(claim).mtimeMs;
    if (host === hostname() ? !isRunning(Number(pid), ageMs) : ageMs > lapsesAfterMs) rmSync(claim);
  } catch {
    // It has just been released, or it is another user's.
  }
}

/** The names that one run holds. Only rank 0 takes any. */
export class NameClaims {
  /** Whether each is held until the run ends, rather than until its file is there. */
  readonly #held = new Map<string, boolean>();
  readonly #swept = new Set<string>();

  /** Returns false if another run holds `path`. That a file is absent counts only if it is seen after this call. */
  take(path: string, { untilEnd = false, wasOwn = false } = {}): boolean {
    // Only the checkpoint IO knows what a URL means.
    if (!isAbsolute(path)) return true;
    try {
      this.#prepare(dirname(path));
      // The run that this one continues was killed, perhaps on another machine.
      if (wasOwn && !this.#held.has(path)) removeIfLapsed(claimOf(path), -Infinity);
      writeFileSync(claimOf(path), `${hostname()}\n${process.pid}`, { flag: this.#held.has(path) ? 'w' : 'wx' });
      this.#held.set(path, untilEnd || this.#held.get(path) === true);
      return true;
    } catch (error) {
      const { code, syscall } = error as NodeJS.ErrnoException;
      // If the folder cannot be written, the write that follows says so.
      return code !== 'EEXIST' || syscall !== 'open';
    }
  }

  /** A file keeps its own name taken. An asynchronous write may not have made it yet. */
  releaseWritten(): void {
    for (const [path, untilEnd] of this.#held) if (!untilEnd && existsSync(path)) this.release(path);
  }

  release(path: string): void {
    if (this.#held.delete(path)) rmSync(claimOf(path), { force: true });
  }

  releaseAll(): void {
    this.#swept.clear();
    for (const path of this.#held.keys()) this.release(path);
  }

  #prepare(folder: string): void {
    mkdirSync(folder, { recursive: true });
    if (this.#swept.has(folder)) return;
    this.#swept.add(folder);
    for (const name of readdirSync(folder))
      if (name.endsWith(SUFFIX)) removeIfLapsed(join(folder, name), LAPSES_AFTER_MS);
  }
}

const claims = new WeakMap<object, NameClaims>();

/** The checkpoint names that this Trainer has reserved, so that no other run takes them. */
export function nameClaimsOf(trainer: object): NameClaims {
  if (!claims.has(trainer)) claims.set(trainer, new NameClaims());
  return claims.get(trainer)!;
}
