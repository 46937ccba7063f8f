// Runs a model's layers. tfjs's executor shares one set of arguments among them, so that masks and states leak; it runs
// a layer once for each of its outputs; and its book-keeping costs a small model more than the layers do.
import * as tf from '@tensorflow/tfjs';
import { FulgurError } from '../../base/errors.js';
import { isTensor } from '../../engine/containers.js';
import { scoped } from '../../engine/ownership.js';
import { asPrediction } from './adoption.js';
import { isBuiltIn, isModel, isOneOf, viewOf, type Kwargs, type Layer, type Tensors } from './internals.js';
import { setMask, type Mask } from './masks.js';
import { patch, replaceMembers } from '../patch.js';

type Symbolic = tf.SymbolicTensor;

/** One call of a layer. */
export interface Step {
  layer: Layer;
  inputs: Symbolic[];
  outputs: Symbolic[];
  /** What the layer was given besides its inputs, when it was connected. */
  kwargs: Kwargs | undefined;
  /** Whether its inputs may be ids for an embedding, which float32 would round above 2^24. */
  takesIds: boolean;
  lastUses: Symbolic[];
}

const isSymbolic = (value: unknown): value is Symbolic => value instanceof tf.SymbolicTensor;
const isEmbedding = isOneOf('Embedding');
const isTimeDistributed = isOneOf('TimeDistributed');
const onlyMoves = isOneOf('Reshape', 'Flatten', 'Permute');

const looksUp = (layer: Layer): boolean =>
  isEmbedding(layer) || isModel(layer) || (isTimeDistributed(layer) && looksUp(Reflect.get(layer, 'layer') as Layer));

/** Symbolic states are among the inputs already. */
function ownKwargs(callArgs: Kwargs | null | undefined): Kwargs | undefined {
  const given = Object.entries(callArgs ?? {}).filter(
    ([name, value]) => value != null && (name === 'mask' || ![value].flat().some(isSymbolic)),
  );
  return given.length > 0 ? Object.fromEntries(given) : undefined;
}

const neededBy = ({ inputs, kwargs }: Step): Symbolic[] =>
  isSymbolic(kwargs?.mask) ? [kwargs.mask, ...inputs] : inputs;

/** The calls that lead from the inputs to the outputs, in tfjs's order, on which seeded dropout depends. */
export function stepsOf(inputs: Symbolic[], outputs: Symbolic[]): Step[] {
  const steps: Step[] = [];
  const known = new Set(inputs);
  const visit = (symbol: Symbolic): void => {
    if (known.has(symbol)) return;
    const layer = symbol.sourceLayer;
    if (symbol.inputs.length === 0) {
      throw new FulgurError('INVALID_MODEL', `The model needs ${layer.name}, which is not among its inputs.`);
    }
    const { outputTensors, callArgs } = layer.inboundNodes[symbol.nodeIndex]!;
    const kwargs = ownKwargs(callArgs);
    const step = {
      layer,
      inputs: [...symbol.inputs],
      outputs: [...outputTensors],
      kwargs,
      takesIds: false,
      lastUses: [],
    };
    [...neededBy(step)].reverse().forEach(visit);
    for (const output of step.outputs) known.add(output);
    steps.push(step);
  };
  outputs.forEach(visit);

  const [usedLater, ids] = [new Set([...inputs, ...outputs]), new Set<Symbolic>()];
  for (const step of [...steps].reverse()) {
    const [output] = step.outputs as [Symbolic];
    step.takesIds = looksUp(step.layer) || (onlyMoves(step.layer) && ids.has(output) && !outputs.includes(output));
    for (const symbol of neededBy(step)) {
      if (step.takesIds) ids.add(symbol);
      if (!usedLater.has(symbol) && !symbol.sourceLayer.stateful) step.lastUses.push(symbol);
      usedLater.add(symbol);
    }
  }
  return steps;
}

const typed = (x: tf.Tensor, { dtype }: Symbolic): tf.Tensor =>
  dtype && x.dtype !== dtype ? setMask(tf.cast(x, dtype), x.kerasMask) : x;

function runSteps(
  steps: Step[],
  inputs: Symbolic[],
  outputs: Symbolic[],
  given: tf.Tensor[],
  kwargs: Kwargs,
): tf.Tensor[] {
  const values = new Map<Symbolic, tf.Tensor>();
  inputs.forEach((symbol, index) => {
    const x = given[index];
    if (!isTensor(x)) {
      throw new FulgurError('NOT_A_TENSOR', `The model takes ${inputs.length} tensors, and input ${index} is none.`);
    }
    const mask = (Array.isArray(kwargs.mask) ? kwargs.mask[index] : index === 0 && kwargs.mask) as Mask;
    values.set(symbol, isTensor(mask) ? setMask(x.clone(), mask) : x);
  });
  for (const step of steps) {
    const { layer } = step;
    const xs = step.inputs.map((symbol) => {
      const x = values.get(symbol)!;
      return step.takesIds && x.dtype === 'int32' ? x : typed(x, symbol);
    });
    const own: Kwargs = Object.assign({}, kwargs);
    // The caller's mask is that of the inputs. A custom layer may mean something else by it, and still gets it.
    if (own.mask && (xs[0]!.kerasMask || (isBuiltIn(layer) && !(isModel(layer) && holdsCustom(layer)))))
      delete own.mask;
    Object.assign(own, step.kwargs);
    if (isSymbolic(own.mask)) own.mask = values.get(own.mask);
    // A recurrent layer refuses a state beside an array.
    const result = layer.apply(step.kwargs?.initialState ? xs[0]! : xs, own) as Tensors;
    step.outputs.forEach((symbol, index) => values.set(symbol, Array.isArray(result) ? result[index]! : result));
    // So that inference holds few activations at a time.
    if (!kwargs.training) for (const symbol of step.lastUses) values.get(symbol)!.dispose();
  }
  return outputs.map((symbol) => (inputs.includes(symbol) ? typed(values.get(symbol)!, symbol) : values.get(symbol)!));
}

const holdsCustom = (layer: Layer): boolean => (isModel(layer) ? layer.layers.some(holdsCustom) : !isBuiltIn(layer));

const plans = new WeakMap<Symbolic[], Step[]>();

function run(inputs: Symbolic[], outputs: Symbolic[], given: tf.Tensor[], kwargs?: Kwargs): tf.Tensor[] {
  if (!plans.has(outputs)) plans.set(outputs, stepsOf(inputs, outputs));
  return scoped(() => runSteps(plans.get(outputs)!, inputs, outputs, given, kwargs ?? {}));
}

interface Model {
  id: number;
  inputs: Symbolic[];
  outputs: Symbolic[];
  call: (this: Model, inputs: Tensors, kwargs?: Kwargs) => Tensors;
  predictLoop: (this: Model, ...args: unknown[]) => unknown;
  execute: (this: Model, ...args: unknown[]) => unknown;
  makeTrainFunction: (this: Model) => unknown;
  makeTestFunction: (this: Model) => void;
  testFunction: (...args: unknown[]) => unknown;
  retrieveSymbolicTensors: (this: Model, names: string[]) => Symbolic[];
}

/**
 * `predict`, `fit` and the like call tfjs's executor, which cannot be replaced. They get a view of the model in which
 * one layer computes all outputs.
 */
function asOneLayer(model: Model): Model {
  const inputs = model.inputs.map((input) => viewOf(input, { dtype: undefined }));
  const standIns = (outputs: Symbolic[]): Symbolic[] => {
    const sourceLayer = {
      inboundNodes: [undefined],
      output: [] as Symbolic[],
      pending: [] as tf.Tensor[],
      calls: 0,
      // The executor calls it once for each output.
      apply(given: tf.Tensor[], kwargs?: Kwargs) {
        if (this.calls === 0) this.pending = run(model.inputs, outputs, given, kwargs);
        this.calls = (this.calls + 1) % outputs.length;
        return this.pending;
      },
    };
    // It caches the order of a graph by these names.
    const tag = `#${++standInsMade}`;
    sourceLayer.output = outputs.map((output, index) =>
      viewOf(output, { sourceLayer, inputs, dtype: undefined, id: -1 - index, name: `${tag}:${index}` }),
    );
    return sourceLayer.output;
  };
  const retrieveSymbolicTensors = (names: string[]) => standIns(model.retrieveSymbolicTensors(names));
  return viewOf(model, { inputs, outputs: standIns(model.outputs), retrieveSymbolicTensors });
}
let standInsMade = 0;

/** A Sequential predicts through an inner model, which tfjs keeps when the layers change. */
function forgetInnerModelOnChange(): void {
  type Growing = Record<'add' | 'pop', (...args: unknown[]) => void> & { model: unknown; built: boolean };
  for (const name of ['add', 'pop'] as const) {
    patch(
      tf.Sequential.prototype as unknown as Growing,
      name,
      (stock) =>
        function (this: Growing, ...args) {
          stock.apply(this, args);
          [this.model, this.built] = [undefined, false];
        },
    );
  }
}

export function patchGraph(): void {
  forgetInnerModelOnChange();
  const model = tf.LayersModel.prototype as unknown as Model;
  replaceMembers(model, {
    call(inputs, kwargs) {
      return run(this.inputs, this.outputs, Array.isArray(inputs) ? inputs : [inputs], kwargs);
    },
  });
  // `model.predict` and `model.evaluate` stay inference, whatever the mode of a module that holds the model.
  for (const name of ['predictLoop', 'execute'] as const) {
    patch(model, name, (stock) =>
      asPrediction(function (this: Model, ...args: unknown[]) {
        return stock.apply(asOneLayer(this), args);
      }),
    );
  }
  patch(
    model,
    'makeTestFunction',
    (stock) =>
      function () {
        const view = asOneLayer(this);
        stock.call(view);
        this.testFunction = asPrediction(view.testFunction);
      },
  );
  patch(
    model,
    'makeTrainFunction',
    (stock) =>
      function () {
        return stock.call(asOneLayer(this));
      },
  );
}
