// Makes the objects that a config describes.
import { readFileSync } from 'node:fs';
import { WrappingCheckpointIO } from '@fulgur/core';
import { describeValue, FulgurError, warnOnce, type Rule } from '@fulgur/runtime';
import { camelCase, isNull, keyIn, Leaf, located, mistake, Spec, type Value } from '../config/values.js';
import { unquoted } from '../config/yaml.js';
import { UsageError } from '../failure.js';
import { loadExport, locateClass } from './class-path.js';

type Args = Record<string, unknown>;
type Maker = ((...args: unknown[]) => unknown) & (new (...args: unknown[]) => unknown);

/** Makes the object. `leading` goes before its options, as an optimizer's parameters do. */
type Make = (...leading: unknown[]) => unknown;

/** Whose value it is. Fulgur's classes check their options' types; a user's class may not. */
type Reader = 'fulgur' | 'user';

const isClass = (value: unknown): boolean => typeof value === 'function' && /^class\b/.test(value.toString());

/** How to write what a piece of text was probably meant to be, if that is not text. */
function likelyMeaning(text: string): string | undefined {
  const bare = text.trim();
  if (['number', 'boolean'].includes(typeof unquoted(bare)) && !/^(yes|no|on|off)$/i.test(bare))
    return `Write ${bare} without quotes`;
  if (bare === 'None') return 'Write null for no value';
  if (/^\([-+\d.,e\s]+\)$/.test(bare)) return 'Write a list in square brackets';
  if (/^[-+\u2212]?(\d+(([,_\s]\d+)+(\.\d+)?|\.\d+(,\d+)?)?|\.\d+)(e[-+\u2212]?\d+)?\s?%?$/i.test(bare))
    return 'Write a number as in 1000, 0.5 or -1e-3, and a list in square brackets';
  return undefined;
}

function leafValue(leaf: Leaf, key: string, reader: Reader): unknown {
  const { value, isMarkedText } = leaf;
  const remedy = reader === 'user' && typeof value === 'string' && !isMarkedText && likelyMeaning(value);
  if (!remedy) return value;
  const asText = `!!str ${JSON.stringify(value)}`;
  throw mistake(key, leaf, `${describeValue(value)} is text. ${remedy}, or ${asText} in YAML if text is meant.`);
}

async function build(value: Value, key: string, reader: Reader): Promise<unknown> {
  if (value instanceof Leaf) return leafValue(value, key, reader);
  if (value instanceof Spec) return (await prepare(value, key))();
  // One at a time: constructors draw random numbers, so their order is part of the run.
  const built: [string | number, unknown][] = [];
  for (const [name, item] of value.entries()) built.push([name, await build(item, keyIn(key, name), reader)]);
  return Array.isArray(value) ? built.map(([, item]) => item) : Object.fromEntries(built);
}

/** The code of a class and of those it extends. */
const codeOf = (maker: unknown): string =>
  typeof maker === 'function' ? `${maker.toString()}\n${codeOf(Object.getPrototypeOf(maker))}` : '';

const wordsOf = (code: string): Set<string> => new Set(code.match(/[\p{ID_Continue}$]+/gu));

async function buildArgs({ initArgs }: Spec, key: string, maker: unknown, file: string | undefined): Promise<Args> {
  const args: Args = {};
  const classWords = wordsOf(codeOf(maker));
  const fileWords = wordsOf(file ? readFileSync(file, 'utf8') : '');
  const define = (name: string, value: unknown, enumerable: boolean): unknown =>
    Object.defineProperty(args, name, { value, enumerable, writable: true, configurable: true });
  for (const [typed, given] of initArgs ?? []) {
    if (isNull(given)) continue;
    const [name, argKey] = [camelCase(typed), keyIn(key, `initArgs.${typed}`)];
    const value = await build(given, argKey, file ? 'user' : 'fulgur');
    define(name, value, true);
    if (!file) continue;
    // A user's class may take either spelling. Unless it names this one, it stays out of copies and hyperparameters.
    if (name !== typed) define(typed, value, classWords.has(typed));
    // JavaScript ignores an option that nobody reads, and a misspelt one would leave the default in force.
    if (![name, typed].some((spelling) => classWords.has(spelling) || fileWords.has(spelling)))
      warnOnce('UNKNOWN_OPTION', located(argKey, given, `Neither the class nor ${file} mentions it. Is it misspelt?`));
  }
  return args;
}

/** Turns Fulgur's refusal of some of `entries` into an error that names the file and the key. */
export function blame(error: unknown, key: string, entries: ReadonlyMap<string, Value>, whole?: Value): unknown {
  if (!(error instanceof FulgurError)) return error;
  const [complaint = ''] = error.message.split(/Did you mean| must be /);
  const words = wordsOf(complaint);
  const isNamed = ([name, value]: [string, Value]): boolean =>
    words.has(camelCase(name)) ||
    [value].flat().some((item) => item instanceof Leaf && complaint.includes(`'${item.text}'`));
  const [name, value = whole ?? new Map(entries)] = [...entries].find(isNamed) ?? [];
  return new UsageError(error.code, located(name ? keyIn(key, name) : key, value, error.message));
}

function callArguments(maker: Maker, leading: unknown[], args: Args): unknown[] {
  if (maker.prototype instanceof WrappingCheckpointIO) {
    const { checkpointIo, checkpointIO = checkpointIo, ...options } = args;
    return [checkpointIO, options];
  }
  return [...leading, args];
}

/** Loads the class and makes its arguments. */
export async function prepare(spec: Spec, key: string): Promise<Make> {
  const location = locateClass(spec, key);
  const exported = await loadExport(location, spec, key);
  if (typeof exported !== 'function' && spec.initArgs?.size)
    throw mistake(key, spec, `${spec.classPath!.text} is not a class or a function, so it takes no initArgs.`);
  const args = await buildArgs(spec, key, exported, location.file);
  const isPassedItself = !isClass(exported) && !spec.initArgs && key.includes('.initArgs.');
  return (...leading) => {
    if (typeof exported !== 'function' || isPassedItself) return exported;
    const maker = exported as Maker;
    try {
      const all = callArguments(maker, leading, args);
      return isClass(maker) ? new maker(...all) : maker(...all);
    } catch (error) {
      // What fails in the user's constructor is theirs to find, by its stack.
      throw location.file ? error : blame(error, keyIn(key, 'initArgs'), spec.initArgs ?? new Map(), spec);
    }
  };
}

export function checkMade<T>(made: unknown, value: Value, key: string, rule: Rule): T {
  if (rule.accepts(made)) return made as T;
  const describe = (item: unknown): string =>
    typeof item === 'object' && item ? `a ${item.constructor?.name}` : describeValue(item);
  throw mistake(key, value, `It must be ${rule.expected}, not ${[made].flat().map(describe).join(', ')}.`);
}

/** Makes the value of an option, and checks it against the option's rule. */
export async function instantiate<T>(value: Value, key: string, rule: Rule): Promise<T> {
  return checkMade(await build(value, key, 'fulgur'), value, key, rule);
}
