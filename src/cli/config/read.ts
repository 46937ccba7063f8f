// Reads config files and command-line overrides into trees of values.
import { createReadStream } from 'node:fs';
import { dirname, extname, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '@fulgur/runtime/setup';
import { UsageError } from '../failure.js';
import { checkLimit, LIMITS } from './limits.js';
import { isNull, Leaf, mistake, Patch, type Entries, type Value } from './values.js';
import { invalid, parseYaml, unquoted } from './yaml.js';

export async function readConfigFile(path: string): Promise<Entries> {
  // One byte past the limit, since a pipe has no size to ask for.
  const bytes = await buffer(createReadStream(path, { end: LIMITS.bytes })).catch((error: unknown) => {
    throw new UsageError('CONFIG_READ_FAILED', `Cannot read the config '${path}': ${messageOf(error)}.`);
  });
  checkLimit(path, 'bytes', bytes.length);
  const folder = dirname(resolve(path));
  // YAML's parser reads JSON too, and keeps the lines and the difference between 1 and 1.0.
  const schema = extname(path).toLowerCase() === '.json' ? 'json' : 'core';
  const text = legacyHookDecode(bytes).replace(/\r\n?/g, '\n');
  const config = parseYaml(text, schema, (line) => ({ label: `${path}:${line}`, folder }));
  if (!config || isNull(config)) return new Map();
  if (config instanceof Map) return config;
  throw invalid(path, 'A config is a record with keys such as model, data and trainer.');
}

/** `{epoch}-{val_loss:.2f}` and `run #2` are text. Only what clearly opens a list, a record or a quote is YAML. */
const OPENS_YAML = /^(\[|["']|!!|\{\s*(\}|"|\w+\s*: ))/;

function readOverride(key: string, text: string): Entries {
  const origin = { label: 'the command line', folder: process.cwd() };
  const value = OPENS_YAML.test(text) ? parseYaml(text, 'core', () => origin)! : new Leaf(unquoted(text), text, origin);
  const names = key.split('.');
  checkLimit(origin.label, 'levels of nesting', names.length);
  return names.reduceRight<Value>((inner, name) => new Patch([[name, inner]]), value) as Entries;
}

/** Each `--a.b value` or `--a.b=value`, as a config of its own. */
export function readOverrides(args: readonly string[]): Entries[] {
  const overrides: Entries[] = [];
  const rest = [...args];
  for (let arg = rest.shift(); arg !== undefined; arg = rest.shift()) {
    const [, key, attached] = /^--([^.=]+(?:\.[^.=]+)*)(?:=(.*))?$/s.exec(arg) ?? [];
    if (!key) throw mistake('', undefined, `Unexpected argument '${arg}'. Use --config <file> or --<key> <value>.`);
    const text = attached ?? (rest[0]?.startsWith('--') ? undefined : rest.shift());
    if (text === undefined) throw mistake('', undefined, `--${key} needs a value. Add --help for the options.`);
    overrides.push(readOverride(key, text));
  }
  return overrides;
}
