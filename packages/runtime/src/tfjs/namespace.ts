// The `tf` namespace that Fulgur exports.
import type { backend_util, Tensor2D, Tensor3D, TensorLike } from '@tensorflow/tfjs';
import './layers/option-types.js';
import { forwarders } from './forwarders.js';

export * from '@tensorflow/tfjs';
export { dropout } from '../ops/dropout.js';
export { loadLayersModel } from './layers/load-model.js';
export { multinomial } from '../ops/multinomial.js';
export {
  randomGamma,
  randomNormal,
  randomStandardNormal,
  randomUniform,
  randomUniformInt,
  truncatedNormal,
} from '../ops/random.js';

// Named here because `export *` gives the stock ones to a program that imported tfjs before Fulgur.
export const { broadcastTo, divNoNan, euclideanNorm, logSigmoid, logSoftmax, norm, ones, softmax, where, zeros } =
  forwarders;

/** A 1-D convolution. `'causal'` pads the start only, so that no output depends on a later input. */
export const conv1d = forwarders.conv1d as <T extends Tensor2D | Tensor3D>(
  x: T | TensorLike,
  filter: Tensor3D | TensorLike,
  stride: number,
  pad: 'valid' | 'same' | 'causal' | number | backend_util.ExplicitPadding,
  dataFormat?: 'NWC' | 'NCW',
  dilation?: number,
  dimRoundingMode?: 'floor' | 'round' | 'ceil',
) => T;
