// Gives every tf.Variable a `grad`, and an assignment that a failed step takes back.
import * as tf from '@tensorflow/tfjs';
import { dropGrad, readGrad, writeGrad } from '../engine/variable-grad.js';
import { undoOnFailure } from '../program/undo.js';
import { addAccessor, patch } from './patch.js';

export function patchVariable(): void {
  const prototype = tf.Variable.prototype as tf.Variable;
  addAccessor(prototype, 'grad', { get: readGrad, set: writeGrad, configurable: true });

  patch(
    prototype,
    'assign',
    (stock) =>
      function (this: tf.Variable, value) {
        this.throwIfDisposed();
        value.throwIfDisposed();
        // tfjs frees the old values before taking the new ones, which breaks when they are the same.
        if (value === this) return;
        undoOnFailure([this], [value], ([previous], isOfFailedStep) => {
          if (!this.isDisposed && isOfFailedStep(this)) stock.call(this, previous!);
        });
        stock.call(this, value);
      },
  );

  patch(
    prototype,
    'dispose',
    (stock) =>
      function (this: tf.Variable) {
        if (this.isDisposed) return;
        dropGrad(this);
        stock.call(this);
      },
  );
}
