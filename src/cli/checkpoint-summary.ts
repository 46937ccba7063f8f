// What `fulgur inspect` prints. The file may come from anywhere, so nothing in it is taken to have the usual shape.
import { inspect } from 'node:util';
import { ArrayOutline, readCheckpointOutline, savedMetricsOf } from '@fulgur/core';
import { FulgurError, isPlainObject } from '@fulgur/runtime';
import { UsageError } from './failure.js';

type Row = readonly string[];

/** One long name must not pad every line. */
const WIDEST_COLUMN = 100;

const KNOWN_KEYS = new Set(
  `epoch globalStep savedAt stateDict hyperParameters datamoduleHyperParameters optimizerStates lrSchedulers callbacks plugins
  datamodule loggers initialRandomState randomStateAfterSetup ranks kernels frozenWeights`.split(/\s+/),
);

/** Control characters could move the cursor or forge a line, and format characters could reorder one. */
const asText = (text: string): string =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`);

const entriesOf = (value: unknown): [string, unknown][] =>
  isPlainObject(value) || Array.isArray(value) ? Object.entries(value) : [];
const fieldOf = (value: unknown, ...path: string[]): unknown =>
  path.reduce((inner, name) => entriesOf(inner).find(([key]) => key === name)?.[1], value);

const arraysIn = (value: unknown): ArrayOutline[] =>
  value instanceof ArrayOutline ? [value] : entriesOf(value).flatMap(([, item]) => arraysIn(item));
const sizeOf = ({ shape }: ArrayOutline): number => shape.reduce((size, length) => size * length, 1);
const count = (value: number): string => value.toLocaleString('en-US');

function totalOf(value: unknown): string {
  const arrays = arraysIn(value);
  const sum = (measure: (array: ArrayOutline) => number): string =>
    count(arrays.reduce((total, array) => total + measure(array), 0));
  return `${count(arrays.length)} tensors, ${sum(sizeOf)} values, ${sum(({ byteLength }) => byteLength)} bytes`;
}

function show(value: unknown): string {
  if (value instanceof ArrayOutline) return `${value.dtype} [${value.shape.join(', ')}]`;
  if (arraysIn(value).length > 0) return totalOf(value);
  return inspect(value, { breakLength: Infinity, compact: true, maxArrayLength: 8, maxStringLength: 200 });
}

const rowsOf = (value: unknown): Row[] =>
  entriesOf(value).flatMap(([name, item]) => (item === undefined ? [] : [[name, show(item)]]));

function optimizerRows(states: unknown): Row[] {
  return entriesOf(states).flatMap(([index, state]) => [
    [`${index}: state`, totalOf(state)],
    ...entriesOf(fieldOf(state, 'paramGroups')).map(([group, options]) => [
      `${index}: group ${group}`,
      show(Object.fromEntries(entriesOf(options).filter(([name]) => name !== 'params'))),
    ]),
  ]);
}

function section(title: string, rows: readonly Row[]): string[] {
  const cells = rows.map((row) => row.map(asText));
  const width = cells.reduce((widest, [name]) => Math.max(widest, Math.min(name!.length, WIDEST_COLUMN)), 0);
  const lines = cells.map(([name, value]) => `  ${name!.padEnd(width)}  ${value}`);
  return lines.length > 0 ? [[asText(title), ...lines].join('\n')] : [];
}

export async function summariseCheckpoint(path: string): Promise<string> {
  const { formatVersion, checkpoint } = await readCheckpointOutline(path).catch((error: unknown) => {
    if (!(error instanceof FulgurError)) throw error;
    // The message may quote the file.
    throw new (error.code === 'CHECKPOINT_NOT_FOUND' ? UsageError : FulgurError)(error.code, asText(error.message));
  });
  const { epoch, globalStep, savedAt, stateDict, optimizerStates } = checkpoint;
  const ranks = entriesOf(checkpoint.ranks).length;
  const leftOut = entriesOf(checkpoint.frozenWeights).length;
  const resumable = ranks > 0 && entriesOf(optimizerStates).length > 0;
  const saved = typeof savedAt === 'number' ? new Date(savedAt) : savedAt;
  const others = Object.entries(checkpoint).filter(([name]) => !KNOWN_KEYS.has(name));
  return [
    section(path, [
      ...rowsOf({ 'Format version': formatVersion, Saved: saved, Epoch: epoch, 'Global step': globalStep }),
      ['Resumable', resumable ? `yes, saved by ${ranks} ${ranks === 1 ? 'process' : 'processes'}` : 'no'],
      ...(typeof checkpoint.kernels === 'string' ? [['Kernels', checkpoint.kernels]] : []),
      ['Weights', totalOf(stateDict)],
      ...(leftOut > 0 ? [['Left out', `${count(leftOut)} frozen weights`]] : []),
      ['In all', totalOf(checkpoint)],
    ]),
    section('Hyperparameters', rowsOf(checkpoint.hyperParameters)),
    section("Data module's hyperparameters", rowsOf(checkpoint.datamoduleHyperParameters)),
    section('Metrics', rowsOf(savedMetricsOf(fieldOf(checkpoint.ranks, '0')))),
    section('Weights', rowsOf(stateDict)),
    section('Optimizers', optimizerRows(optimizerStates)),
    section('Schedulers', rowsOf(checkpoint.lrSchedulers)),
    section('Callbacks', rowsOf(checkpoint.callbacks)),
    section('Plugins', rowsOf(checkpoint.plugins)),
    section('Other entries', rowsOf(Object.fromEntries(others))),
  ]
    .flat()
    .join('\n\n');
}
