import type { tf } from '@fulgur/runtime';
import { checkInterpolateOptions, interpolate, type InterpolateOptions } from '../../functional/images/interpolate.js';
import { Module } from '../../module/module.js';

/** Resizes images or sequences, to a `size` or by a `scaleFactor`. */
export class Upsample extends Module {
  constructor(readonly options: Readonly<InterpolateOptions>) {
    super();
    checkInterpolateOptions('nn.Upsample', options);
  }

  forward(x: tf.Tensor): tf.Tensor {
    return interpolate(x, this.options);
  }
}
