// Follows NaN and Infinity through ops, so that a non-finite loss or gradient can be traced to where it began.
import * as tf from '@tensorflow/tfjs';
import { withDispatch } from './dispatch-state.js';
import type { KernelResult } from '../backend/internals.js';
import { isGradEnabled } from './tape.js';

function firstNonFinite(tensor: tf.Tensor): number | undefined {
  return tensor.dtype === 'float32' ? tensor.dataSync<'float32'>().find((value) => !Number.isFinite(value)) : undefined;
}

/** The innermost stack frame outside tfjs and Fulgur. */
function usersFrame(): string | undefined {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 60;
  const frames = new Error().stack?.split('\n').slice(1) ?? [];
  Error.stackTraceLimit = stackTraceLimit;
  const library = /node_modules|node:|<anonymous>\)$|packages[\\/][\w-]+[\\/](src|dist)[\\/]/;
  return frames.find((frame) => !library.test(frame))?.trim();
}

/**
 * Infinities that do no harm, such as an attention mask's, are common. So nothing is reported when one appears; the
 * tracer only remembers its origin, for whoever finds that it reached something that matters.
 */
export class AnomalyTracer {
  readonly #origins = new WeakMap<object, string>();
  readonly #nameOf: (variable: tf.Variable) => string;

  constructor(nameOf: (variable: tf.Variable) => string) {
    this.#nameOf = nameOf;
  }

  /** Runs `fn`, reading the result of every op. */
  trace<T>(fn: () => T): T {
    return withDispatch('observer', (name, inputs, result) => this.#observe(name, inputs, result), fn);
  }

  /** Where the tensor's NaN or Infinity came from, or undefined if it is finite. */
  originOf(tensor: tf.Tensor): string | undefined {
    const value = firstNonFinite(tensor);
    if (value === undefined) return undefined;
    if (tensor instanceof tf.Variable) return `the parameter '${this.#nameOf(tensor as tf.Variable)}' holds ${value}`;
    return this.#origins.get(tensor.dataId) ?? `an input of shape [${tensor.shape.join(', ')}] holds ${value}`;
  }

  #observe(name: string, inputs: tf.NamedTensorMap, result: KernelResult): void {
    for (const output of [result].flat()) {
      const value = firstNonFinite(output);
      if (value === undefined) continue;
      const inherited = Object.values(inputs)
        .map((input) => input && this.originOf(input))
        .find(Boolean);
      const place = isGradEnabled() ? usersFrame() : 'outside the forward pass';
      this.#origins.set(output.dataId, inherited ?? `the op ${name} gave ${value} ${place ?? ''}`.trim());
    }
  }
}
