// The files that one ModelCheckpoint has written: which it keeps, what a new one is called, and when an old one goes.
import { existsSync, realpathSync, renameSync, statSync } from 'node:fs';
import { relative } from 'node:path';
import { FileCheckpointIO, nameClaimsOf, type Trainer } from '@fulgur/core';
import { decideOnRankZero, isBetter } from '../monitoring.js';
import { exists, EXTENSION, firstFreePath, isInside, pathIn, replaceWithLink } from './files.js';
import type { ModelCheckpointSettings } from './options.js';

export interface Kept {
  path: string;
  /** Undefined when nothing is monitored. */
  score: number | undefined;
}

/** It is replaced, never changed. Checkpoints hold it as it is once they have been written. */
export interface ShelfState {
  dirpath: string;
  /** Best first. */
  kept: readonly Kept[];
  /** Files to remove once the new checkpoint is safe. A run that is killed before that leaves it to the next. */
  evicted: readonly string[];
  lastModelPath: string;
}

const emptyIn = (dirpath: string): ShelfState => ({ dirpath, kept: [], evicted: [], lastModelPath: '' });

const isSameFile = (a: string, b: string): boolean =>
  a === b || (existsSync(a) && existsSync(b) && realpathSync(a) === realpathSync(b));

/** Then the name has passed to another run since the file was evicted. */
const isNewer = (path: string, than: string): boolean =>
  existsSync(path) && statSync(path).mtimeMs > statSync(than).mtimeMs;

function takeIfAbsent(trainer: Trainer, path: string, untilEnd = false): boolean {
  const claims = nameClaimsOf(trainer);
  if (!claims.take(path, { untilEnd })) return false;
  if (!exists(path)) return true;
  claims.release(path);
  return false;
}

export class Shelf {
  state: ShelfState = emptyIn('');
  readonly #settings: ModelCheckpointSettings;

  constructor(settings: ModelCheckpointSettings) {
    this.#settings = settings;
  }

  /** A run in another folder is another run: it must not have to beat the scores of the last, nor get its best model. */
  moveTo(dirpath: string): void {
    if (dirpath !== this.state.dirpath) this.state = emptyIn(dirpath);
  }

  /** Takes over the files of a checkpoint's run, as far as they still exist. Those in other folders are never removed. */
  async resume(trainer: Trainer, saved: ShelfState): Promise<void> {
    const { dirpath } = this.state;
    this.state = decideOnRankZero(trainer, () => {
      const resumed = trainer.ckptPath!;
      // Only the checkpoint IO knows about files that are not on this disk.
      const onDisk = existsSync(resumed);
      const movedHere = onDisk && isInside(dirpath, resumed);
      const now = (path: string): string =>
        movedHere && isInside(saved.dirpath, path) ? pathIn(dirpath, relative(saved.dirpath, path)) : path;
      return {
        dirpath,
        kept: saved.kept
          .map(({ path, score }) => ({ path: now(path), score }))
          .filter(({ path }) => !onDisk || existsSync(path)),
        evicted: saved.evicted.map(now).filter((path) => !onDisk || !isNewer(path, resumed)),
        lastModelPath: saved.lastModelPath && now(saved.lastModelPath),
      };
    });
    await this.#removeEvicted(trainer);
  }

  /** Whether a checkpoint with this score would be kept. */
  admits(score: number | undefined): boolean {
    const { saveTopK } = this.#settings;
    return saveTopK === -1 || this.#placeOf(score) < saveTopK;
  }

  /** Writes `top`, `last.ckpt` or both, and only then removes what they replace. Every rank must call it. */
  async save(trainer: Trainer, top: { stem: string; score: number | undefined } | undefined, last: boolean) {
    const before = this.state;
    if (last) this.state = { ...before, lastModelPath: decideOnRankZero(trainer, () => this.#lastPath(trainer)) };
    const path = top && this.#rank(trainer, top.stem, top.score);
    try {
      if (path) await this.#write(trainer, path);
    } catch (error) {
      this.state = before;
      throw error;
    }
    if (last && !(path && (await this.#linkLast(trainer, path)))) await this.#write(trainer, this.state.lastModelPath);
    await this.#removeEvicted(trainer);
  }

  /** Writes a checkpoint that is outside the ranking, and so is never removed. */
  saveUnranked(trainer: Trainer, stem: string): Promise<void> {
    return this.#write(trainer, this.#freePath(trainer, stem, []));
  }

  /** Of two that tie, the earlier stays ahead. Without scores, the newer leads. */
  #placeOf(score: number | undefined): number {
    if (score === undefined) return 0;
    return this.state.kept.filter((other) => !isBetter(this.#settings.mode, score, other.score!)).length;
  }

  #rank(trainer: Trainer, stem: string, score: number | undefined): string {
    const { saveTopK } = this.#settings;
    const room = saveTopK === -1 ? Infinity : saveTopK - 1;
    const outranked = this.state.kept.slice(room).map(({ path }) => path);
    const path = this.#freePath(trainer, stem, outranked);
    const kept = this.state.kept.slice(0, room).filter((other) => other.path !== path);
    this.state = { ...this.state, kept, evicted: outranked.filter((other) => other !== path) };
    this.state = { ...this.state, kept: kept.toSpliced(this.#placeOf(score), 0, { path, score }) };
    return path;
  }

  #freePath(trainer: Trainer, stem: string, replaceable: readonly string[]): string {
    const { kept, lastModelPath } = this.state;
    // An asynchronous write may not have reached the disk yet.
    const isTaken = (path: string): boolean =>
      exists(path) || path === lastModelPath || kept.some((other) => other.path === path);
    const isFree = (path: string): boolean =>
      !this.#settings.enableVersionCounter ||
      replaceable.includes(path) ||
      (!isTaken(path) && takeIfAbsent(trainer, path));
    return decideOnRankZero(trainer, () => firstFreePath(stem, isFree));
  }

  /** An earlier run's `last.ckpt` moves aside, so that the name means the latest state. One that is running keeps it. */
  #lastPath(trainer: Trainer): string {
    const { dirpath, lastModelPath } = this.state;
    const stem = pathIn(dirpath, 'last');
    const path = stem + EXTENSION;
    if (!this.#settings.enableVersionCounter) return path;
    const claims = nameClaimsOf(trainer);
    const hasOwn = lastModelPath.startsWith(stem);
    if (hasOwn && claims.take(lastModelPath, { untilEnd: true, wasOwn: true })) return lastModelPath;
    const isLatest = claims.take(path, { untilEnd: true });
    if (isLatest && !exists(path)) return path;
    const numbered = firstFreePath(stem, (other) => !exists(other) && takeIfAbsent(trainer, other, !isLatest));
    if (!isLatest) return numbered;
    renameSync(path, numbered);
    return path;
  }

  async #linkLast(trainer: Trainer, target: string): Promise<boolean> {
    const { strategy } = trainer;
    if (target === this.state.lastModelPath) return true;
    if (this.#settings.saveLast !== 'link' || !(strategy.checkpointIO instanceof FileCheckpointIO)) return false;
    return strategy.broadcast(trainer.isGlobalZero && (await replaceWithLink(this.state.lastModelPath, target)));
  }

  async #write(trainer: Trainer, path: string): Promise<void> {
    await trainer.saveCheckpoint(path, { weightsOnly: this.#settings.saveWeightsOnly });
    nameClaimsOf(trainer).releaseWritten();
  }

  /** The checkpoint that the run resumed from is spared, as in Lightning. */
  async #removeEvicted(trainer: Trainer): Promise<void> {
    const { dirpath, evicted } = this.state;
    for (const path of trainer.isGlobalZero ? evicted : []) {
      if (!isInside(dirpath, path) || isSameFile(path, trainer.ckptPath ?? '')) continue;
      await trainer.strategy.checkpointIO.removeCheckpoint(path);
    }
    this.state = { ...this.state, evicted: [] };
  }
}
