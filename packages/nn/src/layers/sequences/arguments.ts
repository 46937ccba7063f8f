// What the sequence layers have in common: the layouts of a sequence, and the checks on their options.
import { checkOptions, checkValue, FulgurError, isTensor, rules, tf, type Rules } from '@fulgur/runtime';
import { checkTensor, shapeMismatch, showShape } from '../../functional/arguments.js';

/** Converts between the caller's layout and `[batch, steps, ...]`, in which the layers compute. */
export interface Layout {
  isBatched: boolean;
  enter(sequence: tf.Tensor): tf.Tensor;
  leave(sequence: tf.Tensor): tf.Tensor;
}

const same = (x: tf.Tensor): tf.Tensor => x;
const swapped = (x: tf.Tensor): tf.Tensor => tf.transpose(x, [1, 0, 2]);

const BATCH_FIRST: Layout = { isBatched: true, enter: same, leave: same };
const STEPS_FIRST: Layout = { isBatched: true, enter: swapped, leave: swapped };
const UNBATCHED: Layout = { isBatched: false, enter: (x) => tf.expandDims(x), leave: (x) => tf.squeeze(x, [0]) };

/** Throws unless `x` is a sequence, or a batch of them, with `width` features at each of one or more steps. */
export function layoutOf(owner: string, name: string, x: tf.Tensor, width: number, batchFirst: boolean): Layout {
  checkTensor(owner, name, x);
  const steps = x.shape[x.rank === 3 && batchFirst ? 1 : 0];
  if ((x.rank !== 2 && x.rank !== 3) || x.shape.at(-1) !== width || steps === 0) {
    const batched = `[${batchFirst ? 'batch, steps' : 'steps, batch'}, ${width}]`;
    throw shapeMismatch(
      owner,
      `${name} must be ${batched} or [steps, ${width}], with at least one step, not ${showShape(x.shape)}.`,
    );
  }
  return x.rank === 2 ? UNBATCHED : batchFirst ? BATCH_FIRST : STEPS_FIRST;
}

/** As `checkOptions`, for what PyTorch's `forward` also takes by position. */
export function checkNamed<Options extends object>(owner: string, options: Options, known: Rules<Options>): void {
  const expected = `an object that names each, as in { ${Object.keys(known)[0]} }`;
  const isNamed = rules.custom(expected, (value) => !isTensor(value) && !Array.isArray(value));
  checkValue(owner, 'the optional arguments', options, isNamed);
  checkOptions(owner, options, known);
}

/** Throws if one of PyTorch's options that the layer lacks is given. */
export function refuseUnsupported(owner: string, options: object, names: readonly string[]): void {
  const name = names.find((candidate) => candidate in Object(options));
  if (name === undefined) return;
  throw new FulgurError('UNSUPPORTED_LAYER_OPTION', `${owner} does not support PyTorch's ${name}. Leave it out.`);
}
