// Repairs to the bookkeeping of tfjs's recurrent layers, which keep their dropout masks and old states after a call.
import * as tf from '@tensorflow/tfjs';
import { hasFailed } from '../../backend/buffers.js';
import { layerClass, type Layer, type Tensors } from './internals.js';
import { callAsTwoKernels } from './fused-recurrent.js';
import { patch } from '../patch.js';

export type Cell = Layer & { cells?: Cell[]; dropoutMask?: Tensors | null; recurrentDropoutMask?: Tensors | null };
export type Recurrent = Layer & {
  cell: Cell;
  states_?: tf.Tensor[] | null;
  resetStates(states?: Tensors, training?: boolean): void;
};

/** Only the ready-made layers, such as `lstm`, do this by themselves, and not until their next call. */
function forgetMasks(cell: Cell): void {
  cell.cells?.forEach(forgetMasks);
  for (const name of ['dropoutMask', 'recurrentDropoutMask'] as const) {
    if (!cell[name]) continue;
    tf.dispose(cell[name]);
    cell[name] = null;
  }
}

function forgettingMasks<T>(cell: Cell, call: () => T): T {
  try {
    return call();
  } finally {
    forgetMasks(cell);
  }
}

export function patchRecurrent(): void {
  const rnn = layerClass<Recurrent>('RNN').prototype;
  const convolutionalRnn = Object.getPrototypeOf(layerClass('ConvLSTM2D').prototype) as Recurrent;
  const cell = Object.getPrototypeOf(layerClass('LSTMCell').prototype) as Cell;
  patch(
    rnn,
    'call',
    (stock) =>
      function (this: Recurrent, inputs, kwargs) {
        // A lazy step that failed leaves a stateful layer a state without values, which would fail every later call.
        if (this.states_?.some(hasFailed)) this.resetStates();
        return forgettingMasks(
          this.cell,
          () => callAsTwoKernels(this, inputs, kwargs) ?? stock.call(this, inputs, kwargs),
        );
      },
  );
  // An RNN goes through its cell's `call`, so this is a cell applied by hand.
  patch(
    cell,
    'apply',
    (stock) =>
      function (this: Cell, ...args) {
        return forgettingMasks(this, () => stock.apply(this, args));
      },
  );
  for (const prototype of [rnn, convolutionalRnn]) {
    // Only `apply` would mark it built, and inside Bidirectional nothing calls that.
    patch(
      prototype,
      'build',
      (stock) =>
        function (this: Recurrent, inputShape) {
          stock.call(this, inputShape);
          this.built = true;
        },
    );
    // In training tfjs piles up every earlier state for the gradient's sake. The tape holds what it needs.
    patch(
      prototype,
      'resetStates',
      (stock) =>
        function (this: Recurrent, states?: Tensors) {
          stock.call(this, states, false);
        },
    );
  }
}
