// The file system, as checkpointing callbacks see it.
import { existsSync, lstatSync, readdirSync, statSync } from 'node:fs';
import { rename, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join, relative, resolve, sep } from 'node:path';

export const EXTENSION = '.ckpt';

/** An absolute path. A URL is left for the checkpoint IO to make sense of. */
export function resolveFolder(path: string): string {
  if (/^[a-z][\w+.-]+:\/\//i.test(path)) return path.replace(/\/$/, '');
  return resolve(path.replace(/^~(?=$|[/\\])/, () => homedir()));
}

/** `join`, which would spoil a URL's `//`, for paths only. */
export const pathIn = (folder: string, name: string): string =>
  isAbsolute(folder) ? join(folder, name) : `${folder}/${name}`;

export function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

/** A link counts even if it leads nowhere. */
export function exists(path: string): boolean {
  try {
    return Boolean(lstatSync(path));
  } catch {
    // If the folder cannot be read, the write that follows says so.
    return false;
  }
}

/** `stem.ckpt`, or else the first of `stem-v1.ckpt`, `stem-v2.ckpt` and so on that is free. */
export function firstFreePath(stem: string, isFree: (path: string) => boolean): string {
  let path = stem + EXTENSION;
  for (let version = 1; !isFree(path); version++) path = `${stem}-v${version}${EXTENSION}`;
  return path;
}

/** The folder, and those up to `depth` levels beneath it. */
export function foldersDownTo(folder: string, depth: number): string[] {
  if (depth === 0 || !existsSync(folder) || !statSync(folder).isDirectory()) return [folder];
  const children = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return [folder, ...children.flatMap(({ name }) => foldersDownTo(join(folder, name), depth - 1))];
}

/** Replaces `path` with a link in one step. Returns false where links cannot be made, as on Windows or FAT. */
export async function replaceWithLink(path: string, target: string): Promise<boolean> {
  const temporary = `${path}.link`;
  try {
    await rm(temporary, { force: true });
    await symlink(relative(dirname(path), target), temporary);
    await rename(temporary, path);
    return true;
  } catch {
    return false;
  }
}
