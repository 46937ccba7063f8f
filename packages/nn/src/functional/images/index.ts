// The functions for images and other grids. Every name here is public, in `nn.functional`.
export { adaptiveAvgPool1d, adaptiveAvgPool2d, adaptiveMaxPool1d, adaptiveMaxPool2d } from './adaptive-pooling.js';
export { batchNorm, type BatchNormOptions, type ChannelNormOptions } from './batch-norm.js';
export { conv1d, conv2d, type ConvolutionOptions } from './convolution.js';
export { dropout2d } from './dropout2d.js';
export { flatten } from './flatten.js';
export { groupNorm } from './group-norm.js';
export { interpolate } from './interpolate.js';
export { avgPool1d, avgPool2d, maxPool1d, maxPool2d } from './pooling.js';
export { convTranspose2d, type TransposedConvolutionOptions } from './transposed-convolution.js';
