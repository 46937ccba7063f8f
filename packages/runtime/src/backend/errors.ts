// The errors of native code, which knows TensorFlow's ops and not the user's.
import type * as tf from '@tensorflow/tfjs';
import { FulgurError } from '../base/errors.js';

const REMEDY = 'Use a smaller batch or model, or give the process more memory.';

/** How tfjs-node's own binding words a failure. 8 is TensorFlow's code for want of memory. */
const STOCK_FAILURE = /^Invalid TF_Status: (\d+)\s+Message: (.*)/s;

/** Errors that name no op yet. */
const unexplained = new WeakSet<Error>();

export function nativeError(message: string, isOutOfMemory: boolean, options?: ErrorOptions): FulgurError {
  const error = isOutOfMemory
    ? new FulgurError('OUT_OF_MEMORY', `Out of memory: ${message.replace(/\.?\s*$/, '.')} ${REMEDY}`, options)
    : new FulgurError('OP_FAILED', message, options);
  unexplained.add(error);
  return error;
}

const MOST_INPUTS_NAMED = 8;

function describeInputs(inputs: readonly Pick<tf.TensorInfo, 'dtype' | 'shape'>[]): string {
  const named = inputs.slice(0, MOST_INPUTS_NAMED).map(({ dtype, shape }) => `${dtype} [${shape.join(', ')}]`);
  if (inputs.length > named.length) named.push(`${inputs.length - named.length} more`);
  return named.length > 0 ? ` on ${named.join(', ')}` : '';
}

/** Puts the op and its inputs into an error of native code. Any other error is given back as it is. */
export function explainFailure(
  error: unknown,
  op: string,
  inputs: readonly Pick<tf.TensorInfo, 'dtype' | 'shape'>[],
): unknown {
  if (!(error instanceof Error)) return error;
  const [, status, message] = STOCK_FAILURE.exec(error.message) ?? [];
  const cause = message === undefined ? error : nativeError(message, status === '8');
  if (!(cause instanceof FulgurError && unexplained.has(cause))) return error;
  return new FulgurError(cause.code, `The op ${op} failed${describeInputs(inputs)}. ${cause.message}`, { cause });
}
