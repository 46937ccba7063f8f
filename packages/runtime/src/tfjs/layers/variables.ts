// What tfjs forgets about a variable: how and when it was made, and by which layer.
import * as tf from '@tensorflow/tfjs';
import { scoped } from '../../engine/ownership.js';
import { reportUnowned } from '../../engine/watch-unowned.js';
import { withRecording } from '../../engine/tape.js';
import { internalsOf, type Layer, type LayerWeight } from './internals.js';
import { adoptWeight } from './adoption.js';
import { patch } from '../patch.js';

const serials = new WeakMap<tf.Variable, number>();
const madeNonTrainable = new WeakSet<tf.Variable>();
const origins = new WeakMap<tf.Variable, { layer: Layer; name: string; weight: LayerWeight }>();
let made = 0;

export const isVariable = (value: unknown): value is tf.Variable => value instanceof tf.Variable;

/** How many variables this process has made. */
export const variablesMade = (): number => made;

/** The value of {@link variablesMade} just after `variable` was made. */
export const serialOf = (variable: tf.Variable): number => serials.get(variable) ?? 0;

/** Whether the variable is state that no gradient is meant for. A frozen parameter is not. */
export function isBuffer(variable: tf.Variable): boolean {
  if (variable.dtype !== 'float32') return true;
  // Once made trainable it is a parameter for good, even if it is frozen later.
  if (variable.trainable) madeNonTrainable.delete(variable);
  return madeNonTrainable.has(variable);
}

/** The layer's own variables, not its sublayers', in an order and under names that freezing does not change. */
export function ownVariables(layer: Layer): [name: string, variable: tf.Variable][] {
  const { _trainableWeights, _nonTrainableWeights } = internalsOf(layer);
  return _trainableWeights
    .concat(_nonTrainableWeights)
    .map(({ val, originalName }) => [origins.get(val)?.name ?? originalName.split('/').at(-1)!, val]);
}

/** The regularizers, and whatever else was given to `addLoss`, of the layers that made these variables. */
export function penaltiesOf(variables: readonly tf.Variable[]): (() => tf.Scalar)[] {
  const layers = new Set<Layer>();
  for (const variable of variables) {
    const layer = origins.get(variable)?.layer;
    if (layer && internalsOf(layer)._losses.length > 0) layers.add(layer);
  }
  return [...layers].flatMap((layer) => internalsOf(layer)._losses);
}

/** Projects a layer's weight onto its constraint, if it has one. Optimizers call this after each update. */
export function applyConstraint(variable: tf.Variable): void {
  const constraint = origins.get(variable)?.weight.constraint;
  if (constraint) withRecording(false, () => scoped(() => variable.assign(constraint.apply(variable))));
}

export function patchVariableMaking(): void {
  patch(
    tf.engine(),
    'makeVariable',
    (stock) =>
      function (this: unknown, ...args) {
        const variable = stock.apply(this, args);
        serials.set(variable, ++made);
        reportUnowned(variable);
        if (variable.trainable === false) madeNonTrainable.add(variable);
        return variable;
      },
  );
  patch(
    tf.layers.Layer.prototype as unknown as { addWeight: (name: string, ...rest: unknown[]) => LayerWeight },
    'addWeight',
    (stock) =>
      function (this: Layer, name, ...rest) {
        const weight = stock.call(this, name, ...rest);
        origins.set(weight.val, { layer: this, name, weight });
        adoptWeight(this, weight);
        return weight;
      },
  );
}
