// Resolves OmegaConf's `${key}` and `${oc.env:NAME}` in a merged config. A `${...}` that names neither a key nor a
// resolver is text, as in a prompt's template.
import { Tally } from './limits.js';
import { RUN_OPTIONS, STAGES } from './option-help.js';
import { fold, keyIn, Leaf, mistake, originOf, Spec, type Entries, type Value } from './values.js';
import { unquoted } from './yaml.js';

/** A value, and the way to it from the root. */
interface Place {
  value: Value;
  key: string;
  parent?: Place;
}

const REFERENCE = /(\\?)\$\{([^{}$]*)(\}?)/g;
/** A shell's `${NAME:-default}` is none. */
const RESOLVER = /^[a-z_][\w.-]*\s*:(?![-=?+])/i;
const ENVIRONMENT = /^oc\.env\s*:\s*(\w+)\s*(?:,(.*))?$/s;
const ROOT_KEYS = new Set([...Object.keys(RUN_OPTIONS), ...Object.keys(STAGES), 'trainer'].map(fold));
const AS_TEXT = 'If text is meant, put !!str before the value.';

const foldedKeys = new WeakMap<Entries, Entries>();

function childOf(value: Value | undefined, name: string): Value | undefined {
  if (value === undefined || value instanceof Leaf) return undefined;
  if (Array.isArray(value)) return /^\d+$/.test(name) ? value[Number(name)] : undefined;
  if (value instanceof Spec) return { classpath: value.classPath, initargs: value.initArgs }[fold(name)];
  if (!foldedKeys.has(value)) foldedKeys.set(value, new Map([...value].map(([key, item]) => [fold(key), item])));
  return value.get(name) ?? foldedKeys.get(value)!.get(fold(name));
}

const placeIn = (parent: Place, name: string | number, value: Value): Place => ({
  value,
  key: keyIn(parent.key, name),
  parent,
});

function enter(place: Place | undefined, name: string): Place | undefined {
  if (!place) return undefined;
  const { value } = place;
  // As in an override, `model.lr` is short for `model.initArgs.lr`.
  if (value instanceof Spec && !/^(classpath|initargs)$/.test(fold(name))) return enter(enter(place, 'initArgs'), name);
  const child = childOf(value, name);
  return child && placeIn(place, name, child);
}

const namesIn = (path: string): string[] => path.split(/[.[\]]/).filter(Boolean);

function isReference(body: string, { parent }: Place): boolean {
  const [first] = namesIn(body);
  if (first === undefined) return false;
  return RESOLVER.test(body) || body.startsWith('.') || ROOT_KEYS.has(fold(first)) || !!childOf(parent?.value, first);
}

export function interpolate(config: Entries): Entries {
  const root: Place = { value: config, key: '' };
  const tally = new Tally();
  const following = new Set<Leaf>();

  function fromEnvironment(body: string, { key }: Place, leaf: Leaf): Leaf {
    const [, name, given] = ENVIRONMENT.exec(body) ?? [];
    if (!name) throw mistake(key, leaf, `Cannot resolve \${${body}}. The only resolver is oc.env:NAME. ${AS_TEXT}`);
    const fallback = given?.trim();
    const quoted = process.env[name] === undefined ? /^(["'])(.*)\1$/s.exec(fallback ?? '')?.[2] : undefined;
    const text = process.env[name] ?? quoted ?? fallback;
    if (text === undefined)
      throw mistake(key, leaf, `${name} is not in the environment. Set it, or write \${oc.env:${name},default}.`);
    return new Leaf(quoted ?? unquoted(text), text, leaf.origin, text.includes('${'));
  }

  function follow(body: string, from: Place, leaf: Leaf, depth: number): Value {
    if (RESOLVER.test(body)) return fromEnvironment(body, from, leaf);
    let start: Place | undefined = body.startsWith('.') ? from : root;
    for (let dot = 0; body[dot] === '.'; dot++) start = start?.parent;
    const target = namesIn(body).reduce(enter, start);
    if (!target) {
      const remedy = 'A key is named from the top, as in ${model.lr}, or beside this one, as in ${.lr}.';
      throw mistake(from.key, leaf, `\${${body}} is not set in the config. ${remedy} ${AS_TEXT}`);
    }
    if (following.has(leaf)) throw mistake(from.key, leaf, `\${${body}} leads back to itself.`);
    following.add(leaf);
    const value = resolve(target, depth + 1);
    following.delete(leaf);
    return value;
  }

  function resolveLeaf(place: Place, leaf: Leaf, depth: number): Value {
    const { value: text, origin } = leaf;
    tally.addText(origin, leaf.text);
    if (typeof text !== 'string' || leaf.isMarkedText) return leaf;
    let whole: Value | undefined;
    const filled = text.replace(REFERENCE, (match, escape: string, inside: string, closing: string) => {
      const body = inside.trim();
      if (!isReference(body, place)) return match;
      if (escape) return match.slice(1);
      if (!closing) throw mistake(place.key, leaf, `${match} must close before another opens. ${AS_TEXT}`);
      const value = follow(body, place, leaf, depth);
      if (match === text) whole = value;
      else if (!(value instanceof Leaf)) throw mistake(place.key, leaf, `${match} is a list or a record, not text.`);
      return value instanceof Leaf ? value.text : '';
    });
    // The mark keeps the saved config from being resolved a second time.
    return whole ?? (filled === text ? leaf : new Leaf(filled, filled, origin, filled.includes('${')));
  }

  function resolve(place: Place, depth: number): Value {
    const { value, key } = place;
    const origin = originOf(value) ?? { label: key, folder: '' };
    const inner = (name: string | number, item: Value): Value => {
      if (typeof name === 'string') tally.addText(origin, name);
      return resolve(placeIn(place, name, item), depth + 1);
    };
    tally.add(origin, depth);
    if (value instanceof Leaf) return resolveLeaf(place, value, depth);
    if (Array.isArray(value)) return value.map((item, index) => inner(index, item));
    if (value instanceof Map) return new Map([...value].map(([name, item]) => [name, inner(name, item)]));
    const classPath = value.classPath && inner('classPath', value.classPath);
    if (classPath && !(classPath instanceof Leaf)) throw mistake(key, value, 'Its class path must be text.');
    return new Spec(classPath, value.initArgs && (inner('initArgs', value.initArgs) as Entries));
  }

  return resolve(root, 0) as Entries;
}
