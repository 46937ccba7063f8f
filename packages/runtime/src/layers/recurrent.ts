// Repairs to the bookkeeping of tfjs's recurrent layers, which keep their dropout masks and old states after a call.
import * as tf from '@tensorflow/tfjs';
import { hasFailed } from '../lazy/storage.js';
import { wrapMethod, layerClass, type Layer, type Tensors } from './internals.js';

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

function forgettingMasks<Self, Args extends unknown[], Result>(cellOf: (self: Self) => Cell) {
  return (stock: (...args: Args) => Result) =>
    function (this: Self, ...args: Args): Result {
      try {
        return stock.apply(this, args);
      } finally {
        forgetMasks(cellOf(this));
      }
    };
}

export function installRecurrent(): void {
  const rnn = layerClass<Recurrent>('RNN').prototype;
  const convolutionalRnn = Object.getPrototypeOf(layerClass('ConvLSTM2D').prototype) as Recurrent;
  const cell = Object.getPrototypeOf(layerClass('LSTMCell').prototype) as Cell;
  wrapMethod(
    rnn,
    'call',
    forgettingMasks((layer: Recurrent) => layer.cell),
  );
  // A lazy step that failed leaves a stateful layer a state without values, which would fail every later call.
  wrapMethod(
    rnn,
    'call',
    (stock) =>
      function (this: Recurrent, ...args) {
        if (this.states_?.some(hasFailed)) this.resetStates();
        return stock.apply(this, args);
      },
  );
  // An RNN goes through its cell's `call`, so this is a cell applied by hand.
  wrapMethod(
    cell,
    'apply',
    forgettingMasks((self: Cell) => self),
  );
  for (const prototype of [rnn, convolutionalRnn]) {
    // Only `apply` would mark it built, and inside Bidirectional nothing calls that.
    wrapMethod(
      prototype,
      'build',
      (stock) =>
        function (this: Recurrent, inputShape) {
          stock.call(this, inputShape);
          this.built = true;
        },
    );
    // In training tfjs piles up every earlier state for the gradient's sake. The tape holds what it needs.
    wrapMethod(
      prototype,
      'resetStates',
      (stock) =>
        function (this: Recurrent, states?: Tensors) {
          stock.call(this, states, false);
        },
    );
  }
}
