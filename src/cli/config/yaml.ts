// Turns YAML or JSON text into a tree of values. The library's own search for duplicate keys and for anchors takes
// quadratic time, and its limit on aliases lets empty lists through, so the walk over its nodes is here.
import { Composer, isAlias, isMap, isScalar, isSeq, Lexer, LineCounter, parseDocument, Parser } from 'yaml';
import type { CST, Document, ParsedNode, Scalar, YAMLMap } from 'yaml';
import { UsageError } from '../failure.js';
import { checkLimit, Tally } from './limits.js';
import { Leaf, type Data, type Origin } from './values.js';

export const TEXT_TAG = 'tag:yaml.org,2002:str';

type Schema = 'core' | 'json';

export const invalid = (label: string, message: string): UsageError =>
  new UsageError('INVALID_CONFIG', `${label}: ${message}`);

/** Adds what Lightning's YAML 1.1 reads and YAML 1.2 does not. Its reading of `00:12:00:00` as a number is left out. */
function asInLightning(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  if (/^(yes|Yes|YES|on|On|ON)$/.test(value)) return true;
  if (/^(no|No|NO|off|Off|OFF)$/.test(value)) return false;
  return /^[-+]?[1-9]\d{0,2}(_\d{3})+$/.test(value) ? Number(value.replaceAll('_', '')) : value;
}

/** What `text` is without quotes around it: a number, a boolean, null, or else itself. */
export function unquoted(text: string): unknown {
  if (!/^[\w.+~-]+$/.test(text)) return text;
  const { contents } = parseDocument(text);
  return isScalar(contents) && contents.source === text ? asInLightning(contents.value) : text;
}

/** The library's parser, fed one token at a time so that it can be stopped. */
function* syntaxOf(text: string, lines: LineCounter, { label }: Origin): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  let [tokens, inBlocks, inBrackets] = [0, 0, 0];
  lines.addNewLine(0);
  for (const token of new Lexer().lex(text)) {
    checkLimit(label, 'YAML tokens', ++tokens);
    // Each of these marks means a value, which saves parsing all of a file that has too many.
    if (token === '-' || token === ':') checkLimit(label, 'values', ++inBlocks);
    if (token === ',') checkLimit(label, 'values', ++inBrackets);
    // Its stack also holds the document and the current value.
    checkLimit(label, 'levels of nesting', parser.stack.length - 2);
    yield* parser.next(token);
  }
  yield* parser.end();
}

function documentsOf(syntax: Iterable<CST.Token>, schema: Schema): (Document.Parsed | undefined)[] {
  // The parser makes an Error for every mistake in the text, and their stacks would outweigh it many times.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    const [first, second] = new Composer({ schema, stringKeys: true, uniqueKeys: false }).compose(syntax, true);
    return [first, second];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

export function parseYaml(text: string, schema: Schema, originAt: (line: number) => Origin): Data | undefined {
  const lines = new LineCounter();
  const [document, another] = documentsOf(syntaxOf(text, lines, originAt(1)), schema);
  const anchors = new Map<string, Data>();
  const tally = new Tally();
  const originOf = ({ range }: ParsedNode): Origin => originAt(lines.linePos(range[0]).line);

  function unreadable(offset: number, cause: string): UsageError {
    const { line, col } = lines.linePos(offset);
    const [excerpt] = text.substr(offset - Math.min(col - 1, 60), 100).split('\n');
    const hint = text.includes('\u00a0') ? '\nThe text has non-breaking spaces. Replace them with ordinary ones.' : '';
    const format = schema === 'json' ? 'JSON' : 'YAML';
    return invalid(originAt(line).label, `Cannot read this as ${format}: ${cause}\n\n${excerpt}${hint}`);
  }

  function textOf({ source }: Scalar.Parsed, origin: Origin): string {
    if (/[\0\uFFFD]/.test(source)) throw invalid(origin.label, 'This text is not in UTF-8. Save the file as UTF-8.');
    tally.addText(origin, source);
    return source;
  }

  function nameOf(key: Scalar.Parsed): string {
    const origin = originOf(key);
    const name = textOf(key, origin);
    if (schema === 'json' && key.type === 'PLAIN')
      throw invalid(origin.label, `Cannot read this as JSON, which has no comments and puts keys in quotes: ${name}`);
    if (/^[^\S ]/.test(name))
      throw invalid(origin.label, `'${name.trim()}' is indented with non-breaking spaces. Use ordinary ones.`);
    if (key.anchor) anchors.set(key.anchor, new Leaf(name, name, origin));
    return name;
  }

  function recordOf({ items }: YAMLMap.Parsed, depth: number): Map<string, Data> {
    const record = new Map<string, Data>();
    const own = new Set<string>();
    for (const { key, value } of items) {
      // `stringKeys` has refused any other kind of key.
      const name = nameOf(key as Scalar.Parsed);
      if (value === null) throw invalid(originOf(key).label, `'${name}' has no value.`);
      const data = dataOf(value, depth + 1);
      if (name === '<<' && (key as Scalar).type === 'PLAIN') {
        for (const source of [data].flat()) {
          if (!(source instanceof Map)) throw invalid(originOf(key).label, '<< takes a record, or a list of records.');
          for (const [inherited, item] of source) if (!record.has(inherited)) record.set(inherited, item);
        }
        continue;
      }
      if (own.has(name)) throw unreadable(key.range[0], 'Map keys must be unique');
      own.add(name);
      record.set(name, data);
    }
    return record;
  }

  function dataOf(node: ParsedNode, depth: number): Data {
    const origin = originOf(node);
    if (isAlias(node)) {
      const data = anchors.get(node.source);
      if (!data) throw invalid(origin.label, `*${node.source} needs an anchor &${node.source} that ends before it.`);
      tally.addWhole(origin, depth, data);
      return data;
    }
    tally.add(origin, depth);
    const { anchor, tag } = node;
    if (anchor) anchors.delete(anchor);
    let data: Data;
    if (isMap(node)) data = recordOf(node, depth);
    else if (isSeq(node)) data = node.items.map((item) => dataOf(item, depth + 1));
    else {
      const meant = node.type === 'PLAIN' && !tag ? asInLightning(node.value) : node.value;
      data = new Leaf(meant, textOf(node, origin), origin, tag === TEXT_TAG);
    }
    if (anchor) anchors.set(anchor, data);
    return data;
  }

  const problem = document?.errors[0] ?? document?.warnings[0];
  if (another) throw unreadable(another.range[0], 'A config is one document. Remove this ---.');
  if (problem) throw unreadable(problem.pos[0], problem.message);
  return document?.contents ? dataOf(document.contents, 0) : undefined;
}
