// The `nn.functional` namespace. Every name here is public.
export {
  elu,
  hardsigmoid,
  hardswish,
  leakyRelu,
  logSoftmax,
  mish,
  relu,
  relu6,
  sigmoid,
  silu,
  softmax,
  softplus,
  tanh,
} from './activations.js';
export { scaledDotProductAttention } from './attention.js';
export { crossEntropy } from './cross-entropy.js';
export { dropout, type DropoutOptions } from './dropout.js';
export { binaryCrossEntropyWithLogits, huberLoss, l1Loss, mseLoss } from './elementwise-losses.js';
export { embedding } from './embedding.js';
export { gelu } from './gelu.js';
export { layerNorm } from './layer-norm.js';
export { linear } from './linear.js';
export { rmsNorm, type RmsNormOptions } from './rms-norm.js';
export * from './images/index.js';
