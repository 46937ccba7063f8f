// The way into every layer.
import * as tf from '@tensorflow/tfjs';
import { isAdopted } from './adoption.js';
import { type Layer } from './internals.js';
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
        const first = Array.isArray(inputs) ? inputs[0] : inputs;
        if (!isAdopted(this) && !(first instanceof tf.SymbolicTensor)) onStrayLayer?.(this);
        return stock.call(this, inputs, kwargs);
      },
  );
}
