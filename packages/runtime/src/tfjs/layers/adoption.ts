// A layer that a Module holds follows the module's mode and stays frozen when told to. Other layers are left as stock.
import * as tf from '@tensorflow/tfjs';
import { internalsOf, isModel, layerClass, type Kwargs, type Layer, type LayerWeight } from './internals.js';
import { addAccessor, patch } from '../patch.js';

interface Adoption {
  training: boolean;
  /** Set by `Module.freeze`, which unlike `trainable = false` lets single weights be thawed afterwards. */
  frozenByModule: boolean;
  readonly parents: Layer[];
}

const adoptions = new WeakMap<Layer, Adoption>();
/** The `trainable` that was assigned to a variable. */
const OWN_TRAINABLE = Symbol('trainable');
/** On a weight of an adopted layer: tells whether that layer, or one above it, is frozen. */
const FOLLOWED = Symbol('isLayerFrozen');
type Flagged = tf.Variable & { [OWN_TRAINABLE]?: boolean; [FOLLOWED]?: () => boolean };
/** Marks a `training` argument that came from a mode, so that a sublayer handed it still follows its own. */
const FROM_MODE = Symbol('fromMode');
const BatchNormalization = layerClass('BatchNormalization');
let predicting = false;

export const isAdopted = (layer: Layer): boolean => adoptions.has(layer);

function isLayerFrozen(layer: Layer): boolean {
  if (!layer.trainable) return true;
  return adoptions.get(layer)?.parents.some(isLayerFrozen) ?? false;
}

function isWithin(layer: Layer, ancestor: Layer): boolean {
  return layer === ancestor || (adoptions.get(layer)?.parents ?? []).some((parent) => isWithin(parent, ancestor));
}

function followLayer(variable: Flagged, layer: Layer): void {
  if (variable[FOLLOWED]) return;
  const trainable = variable.trainable !== false && !adoptions.get(layer)!.frozenByModule;
  // A variable made before Fulgur was loaded has the flag as a field.
  Reflect.deleteProperty(variable, 'trainable');
  variable[OWN_TRAINABLE] = trainable;
  variable[FOLLOWED] = () => isLayerFrozen(layer);
}

/** On the prototype, since an accessor on each variable would make V8 slow at reading the fields of any tensor. */
function letTrainableFollowLayers(): void {
  addAccessor(tf.Variable.prototype, 'trainable', {
    get(this: Flagged) {
      return this[OWN_TRAINABLE] && !this[FOLLOWED]?.();
    },
    set(this: Flagged, trainable: boolean) {
      this[OWN_TRAINABLE] = trainable;
      // The constructor comes this way, so every variable gets one layout.
      this[FOLLOWED] ??= undefined;
    },
  });
}

function keepsStatistics(layer: Layer, { frozenByModule }: Adoption): boolean {
  if (!(layer instanceof BatchNormalization)) return false;
  if (isLayerFrozen(layer)) return true;
  return frozenByModule && !internalsOf(layer)._trainableWeights.some(({ val }) => val.trainable);
}

function withMode(layer: Layer, adoption: Adoption, kwargs: Kwargs | undefined): Kwargs {
  if (keepsStatistics(layer, adoption)) return Object.assign({}, kwargs, { training: false });
  if (typeof kwargs?.training === 'boolean' && kwargs[FROM_MODE] !== kwargs.training) return kwargs;
  const training = adoption.training && !predicting;
  // On Node 20, a spread with further fields costs as much as recording an op.
  const given: Kwargs = Object.assign({}, kwargs);
  given.training = given[FROM_MODE] = training;
  return given;
}

/** Notes that a Module holds `layer`, perhaps through the layer `parent`. A new one starts in the given mode. */
export function adoptLayer(layer: Layer, parent: Layer | undefined, training: boolean): void {
  let adoption = adoptions.get(layer);
  if (!adoption) {
    const frozenByModule = parent !== undefined && adoptions.get(parent)!.frozenByModule;
    const created = (adoption = { training, frozenByModule, parents: [] });
    adoptions.set(layer, created);
    for (const { val } of internalsOf(layer)._trainableWeights) followLayer(val, layer);
    // On `call`, since wrappers and RNNs do not go through their inner layer's `apply`.
    if (!isModel(layer)) {
      patch(layer, 'call', (stock) => (inputs, kwargs) => stock.call(layer, inputs, withMode(layer, created, kwargs)));
    }
  }
  // A sublayer may point back at the layer that holds it.
  if (parent && !adoption.parents.includes(parent) && !isWithin(parent, layer)) adoption.parents.push(parent);
}

export const layerMode = (layer: Layer): boolean => adoptions.get(layer)?.training ?? false;

export function setLayerMode(layer: Layer, training: boolean): void {
  adoptions.get(layer)!.training = training;
}

export const isFrozenByModule = (layer: Layer): boolean => adoptions.get(layer)?.frozenByModule ?? false;

/** The variable's `trainable`, whatever the layers above it say. */
export const ownTrainableOf = (variable: tf.Variable): boolean =>
  (variable as Flagged)[OWN_TRAINABLE] ?? variable.trainable;

/** Freezes or thaws what an adopted layer's variables do not cover: its statistics, and weights it has yet to make. */
export function setLayerFrozen(layer: Layer, frozen: boolean): void {
  adoptions.get(layer)!.frozenByModule = frozen;
  if (!frozen) layer.trainable = true;
}

/** `fn`, with every adopted layer in inference whatever its mode. */
export function asPrediction<Args extends unknown[], Result>(fn: (...args: Args) => Result): (...args: Args) => Result {
  return function (this: unknown, ...args) {
    const outer = predicting;
    predicting = true;
    try {
      return fn.apply(this, args);
    } finally {
      predicting = outer;
    }
  };
}

/** A Sequential's first call would otherwise overwrite every weight's `trainable` with its own. */
function keepWeightsFrozenThroughBuild(): void {
  patch(
    tf.Sequential.prototype,
    'build',
    (stock) =>
      function (this: tf.Sequential, inputShape) {
        const weights = this.layers.flatMap((layer) => internalsOf(layer)._trainableWeights);
        const followed = weights.filter(({ val }) => (val as Flagged)[FOLLOWED]);
        const before = followed.map(({ val }) => [val, ownTrainableOf(val)] as const);
        stock.call(this, inputShape);
        for (const [variable, trainable] of before) variable.trainable = trainable;
      },
  );
}

export function patchForAdoption(): void {
  letTrainableFollowLayers();
  keepWeightsFrozenThroughBuild();
}

/** Has a weight that an adopted layer has just made follow that layer. */
export function adoptWeight(layer: Layer, weight: LayerWeight): void {
  if (isAdopted(layer) && internalsOf(layer)._trainableWeights.includes(weight)) followLayer(weight.val, layer);
}
