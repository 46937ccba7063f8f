import { isGradEnabled, isTensor, recurrence, rules, tf } from '@fulgur/runtime';
import { linear } from '../../functional/linear.js';
import { checkNamed } from './arguments.js';
import { LENGTHS_RULE, Recurrent, type Cell, type RecurrentInputs, type RecurrentOptions } from './recurrent.js';

/** The hidden and the cell state of an {@link LSTM}, each `[numLayers × directions, batch, hiddenSize]`. */
export type LSTMState = readonly [h: tf.Tensor, c: tf.Tensor];

const PAIR = rules.custom(
  'two tensors, [h, c]',
  (value) => Array.isArray(value) && value.length === 2 && value.every(isTensor),
);

const CELL: Cell = {
  owner: 'nn.LSTM',
  gates: 4,
  stateNames: ['h in hx', 'c in hx'],
  run({ x, weights: { weightIh, weightHh, biasIh, biasHh }, states: [state, carry], isReal }) {
    const projected = linear(x, weightIh, biasIh && biasHh && tf.add(biasIh, biasHh));
    const [result] = recurrence(
      { projected, kernel: tf.transpose(weightHh), state: state!, carry, mask: isReal && tf.cast(isReal, 'float32') },
      { isHard: false, givesSequence: true, givesCarry: true, keepsSteps: isGradEnabled() },
    );
    const steps = x.shape[1]!;
    const stateAt = (position: number) => tf.reshape(tf.slice(result, [0, position], [-1, 1]), state!.shape);
    return [tf.slice(result, [0, 0], [-1, steps]), stateAt(steps - 1), stateAt(steps)];
  },
};

/** Layers of long short-term memory. */
export class LSTM extends Recurrent {
  constructor(inputSize: number, hiddenSize: number, options: RecurrentOptions = {}) {
    super(CELL, inputSize, hiddenSize, options);
  }

  /** Gives the last layer's output at every step, and every layer's last state. */
  forward(input: tf.Tensor, inputs: RecurrentInputs<LSTMState> = {}): [output: tf.Tensor, state: LSTMState] {
    checkNamed(CELL.owner, inputs, { hx: PAIR, lengths: LENGTHS_RULE });
    const [output, h, c] = this.run(input, inputs.hx, inputs.lengths);
    return [output, [h!, c!]];
  }
}
