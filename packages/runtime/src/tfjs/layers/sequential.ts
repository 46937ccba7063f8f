// A Sequential calls its layers in turn. tfjs runs it as a general graph, whose book-keeping costs a small model more
// than its layers do.
import * as tf from '@tensorflow/tfjs';
import { isTensor } from '../../engine/containers.js';
import { scoped } from '../../engine/ownership.js';
import { isAdopted } from './adoption.js';
import { layerClass, type Kwargs, type Layer } from './internals.js';
import { patch } from '../patch.js';

const Embedding = layerClass('Embedding');

/** These make a mask of their own. Those that only hand one on have none to hand on without them. */
const mayStartMask = (layer: Layer): boolean =>
  layer.supportsMasking &&
  layer.computeMask !== tf.layers.Layer.prototype.computeMask &&
  !(layer instanceof Embedding && !(layer as { maskZero?: boolean }).maskZero);

/** One per layer that is called, with the type that the graph casts its result to. */
type Chain = { layer: Layer; dtype: tf.DataType | undefined }[];

/** The way from the model's input to its output, if that is a straight line that carries no mask. */
function chainOf({ inputs, outputs }: tf.Sequential): Chain | undefined {
  const chain: Chain = [];
  for (let symbol = outputs[0]!; symbol !== inputs[0]; symbol = symbol.inputs[0]!) {
    if (symbol.inputs.length !== 1 || symbol.outputTensorIndex !== undefined) return undefined;
    if (mayStartMask(symbol.sourceLayer)) return undefined;
    chain.unshift({ layer: symbol.sourceLayer, dtype: symbol.dtype });
  }
  return chain.length > 0 ? chain : undefined;
}

const typed = (x: tf.Tensor, dtype: tf.DataType | undefined): tf.Tensor =>
  dtype && x.dtype !== dtype ? tf.cast(x, dtype) : x;

function runChain(chain: Chain, input: tf.Tensor, kwargs: Kwargs): tf.Tensor {
  let x = input;
  chain.forEach(({ layer }, index) => {
    const given = index > 0 ? typed(x, chain[index - 1]!.dtype) : x;
    x = layer.apply([given], kwargs) as tf.Tensor;
    // As tfjs does, so that inference holds one activation at a time.
    if (index > 0 && !kwargs.training && !chain[index - 1]!.layer.stateful) given.dispose();
  });
  return x;
}

export function patchSequential(): void {
  const chains = new WeakMap<tf.SymbolicTensor, Chain | undefined>();
  patch(
    tf.Sequential.prototype,
    'call',
    (stock) =>
      function (this: tf.Sequential, inputs, kwargs) {
        const x = Array.isArray(inputs) ? inputs[0] : inputs;
        const [output] = this.outputs;
        if (!isAdopted(this) || !this.built || !output || !isTensor(x)) return stock.call(this, inputs, kwargs);
        if (!chains.has(output)) chains.set(output, chainOf(this));
        const chain = chains.get(output);
        if (!chain) return stock.call(this, inputs, kwargs);
        return [scoped(() => runChain(chain, typed(x, this.inputs[0]!.dtype), kwargs ?? {}))];
      },
  );
}
