// Calls the ops in cpp/, which do in one pass what takes TensorFlow's several. cpp/op.h describes their signature.
import { nativeBackend, TF_TYPE, type NativeHandle } from '../native/binding.js';
import { loadRuntime } from '../native/load.js';
import { attr, type NativeOps, type Operand } from '../native/ops.js';

let enabled = 'instructionSet' in loadRuntime().ownOps;

export const hasOwnOps = (): boolean => enabled && nativeBackend()?.isUsingGpuDevice === false;

/** Runs `fn` on TensorFlow's ops alone, as a GPU does. */
export function withoutOwnOps<T>(fn: () => T): T {
  const wasEnabled = enabled;
  enabled = false;
  try {
    return fn();
  } finally {
    enabled = wasEnabled;
  }
}

const isFloat = ({ dtype }: Operand): boolean => dtype === 'float32' || dtype === TF_TYPE.float32;

/** Whether own ops are there, and take these as float inputs: none is empty or of another type. */
export function suitOwnOps(...operands: (Operand | undefined)[]): boolean {
  return hasOwnOps() && operands.every((operand) => !operand || (isFloat(operand) && !operand.shape.includes(0)));
}

/** An input that is undefined is left out. Those of int32 come last. */
export function runOwn(
  ops: NativeOps,
  name: string,
  inputs: readonly (Operand | undefined)[],
  options: readonly (number | boolean)[] = [],
  results = 1,
): [NativeHandle, ...NativeHandle[]] {
  const given = inputs.filter((input) => input !== undefined);
  const floats = given.filter(isFloat).length;
  const omitted = inputs.reduce((bits, input, position) => (input ? bits : bits | (1 << position)), 0);
  // The binding spends time on each attribute, so those at their default are not passed.
  const attrs = [attr.int('Floats', floats)];
  if (given.length > floats) attrs.push(attr.int('Ints', given.length - floats));
  if (results > 1) attrs.push(attr.int('Results', results));
  if (omitted) attrs.push(attr.int('omitted', omitted));
  if (options.length > 0) attrs.push(attr.int('options', options.map(Number)));
  return ops.runMany(`Fulgur${name}`, given, attrs, results) as [NativeHandle, ...NativeHandle[]];
}
