// The layers for images and other grids. Every name here is public, in `nn`.
export type { OutputSize2d } from '../../functional/images/adaptive-pooling.js';
export type { PaddingMode } from '../../functional/images/convolution.js';
export type { FlattenOptions } from '../../functional/images/flatten.js';
export type { Size2d } from '../../functional/images/grid.js';
export type { InterpolateOptions } from '../../functional/images/interpolate.js';
export type { AvgPoolOptions, MaxPoolOptions, PoolOptions } from '../../functional/images/pooling.js';
export { BatchNorm1d, BatchNorm2d, type BatchNormOptions } from './batch-norm.js';
export { Conv1d, Conv2d, ConvTranspose2d, type ConvOptions, type ConvTransposeOptions } from './convolution.js';
export { Dropout2d } from './dropout2d.js';
export { Flatten } from './flatten.js';
export { GroupNorm, type GroupNormOptions } from './group-norm.js';
export {
  AdaptiveAvgPool1d,
  AdaptiveAvgPool2d,
  AdaptiveMaxPool1d,
  AdaptiveMaxPool2d,
  AvgPool1d,
  AvgPool2d,
  MaxPool1d,
  MaxPool2d,
} from './pooling.js';
export { Upsample } from './upsample.js';
