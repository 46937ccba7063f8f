// The ops whose fault lies before their kernel, as tfjs ships them. src/tfjs/forwarders.ts replaces them, and has to
// do so before any `import` of tfjs, so this file loads tfjs with `require`.
import { createRequire } from 'node:module';
import type * as tf from '@tensorflow/tfjs';

export const tfjsCore = createRequire(import.meta.url)('@tensorflow/tfjs-core') as typeof tf;

const { broadcastTo, conv1d, divNoNan, euclideanNorm, logSigmoid, logSoftmax, norm, ones, softmax, where, zeros } =
  tfjsCore;

export const stockOps = {
  broadcastTo,
  conv1d,
  divNoNan,
  euclideanNorm,
  logSigmoid,
  logSoftmax,
  norm,
  ones,
  softmax,
  where,
  zeros,
};

/** A function that can stand in for one of them. */
export type Replacement<Name extends keyof typeof stockOps> = (
  ...args: Parameters<(typeof stockOps)[Name]>
) => tf.Tensor;
