// The way into every layer.
import * as tf from '@tensorflow/tfjs';
import { isTensor } from '../../engine/containers.js';
import { isAdopted } from './adoption.js';
import { firstOf, type Layer, type Tensors } from './internals.js';
import { applyWithMasks } from './masks.js';
import { patch } from '../patch.js';

let onStrayLayer: ((layer: Layer) => void) | undefined;

/** Calls `listener` before any layer runs that no Module is known to hold: its last chance to be adopted. */
export function watchStrayLayers(listener: (layer: Layer) => void): void {
  onStrayLayer = listener;
}

export function patchApply(): void {
  patch(
    tf.layers.Layer.prototype,
    'apply',
    (stock) =>
      function (this: Layer, inputs, kwargs) {
        if (!isTensor(firstOf<unknown>(inputs))) return stock.call(this, inputs, kwargs);
        if (!isAdopted(this)) onStrayLayer?.(this);
        return applyWithMasks(this, stock, inputs as Tensors, kwargs);
      },
  );
}
