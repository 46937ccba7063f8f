// `model.save` warns when tfjs without Fulgur would refuse the file or compute something else from it.
import * as tf from '@tensorflow/tfjs';
import { warnOnce } from '../../base/errors.js';
import { stepsOf, type Step } from './graph.js';
import { isLayer, isModel, isOneOf, type Layer } from './internals.js';
import { HARD_SIGMOID_6 } from './keras-config.js';
import { heldWeightsOf, partsOf } from './model-weights.js';
import { addedOptionsOf } from './options.js';
import { patch } from '../patch.js';

type Config = Record<string, unknown>;

const dilation = ({ dilationRate }: Config) => (dilationRate as number[]).some((rate) => rate > 1) && 'dilationRate';
const channelsFirst = ({ dataFormat }: Config) => dataFormat === 'channelsFirst' && 'channelsFirst';

/** A layer inside a wrapper has no node to tell its rank. */
function innerAxis({ axis, inboundNodes }: Config): string | false {
  const [node] = inboundNodes as Layer['inboundNodes'];
  return axis !== -1 && axis !== (node?.inputTensors[0]?.rank ?? 0) - 1 && 'axis';
}

/** By class, what plain tfjs gets wrong about a layer with these fields. */
const REPAIRED: Record<string, ((fields: Config) => string | false) | undefined> = {
  Conv1D: (fields) => (fields.padding === 'causal' ? 'causal padding' : channelsFirst(fields)),
  SeparableConv2D: channelsFirst,
  DepthwiseConv2D: dilation,
  Conv2DTranspose: dilation,
  Conv3DTranspose: dilation,
  Concatenate: ({ axis }) => (axis as number) < -1 && 'negative axis',
  Softmax: innerAxis,
  BatchNormalization: innerAxis,
  CategoryEncoding: () => 'input shape',
  AlphaDropout: () => 'formula in training',
  CenterCrop: () => 'formula',
  Resizing: () => 'formula',
  RandomWidth: () => 'formula',
};

const readsMask = isOneOf('RNN', 'Bidirectional', 'Softmax', 'GlobalAveragePooling1D', 'TimeDistributed');
const isRecurrent = isOneOf('RNN', 'Bidirectional');
const handsMaskOnInTfjs = isOneOf(
  'Dense',
  'Activation',
  'Dropout',
  'ReLU',
  'LeakyReLU',
  'ELU',
  'PReLU',
  'BatchNormalization',
  'LayerNormalization',
  'GaussianNoise',
  'GaussianDropout',
);
const [isMasking, isRnn, isBidirectional] = [isOneOf('Masking'), isOneOf('RNN'), isOneOf('Bidirectional')];
const field = (layer: Layer, name: string): unknown => Reflect.get(layer, name);
const startsMask = (layer: Layer): boolean => isMasking(layer) || field(layer, 'maskZero') === true;

function reasonsOf(layer: Layer): string[] {
  const activations = ['activation', 'recurrentActivation'].map((name) =>
    (field(layer, name) as Partial<Layer> | undefined)?.getClassName?.(),
  );
  return [
    ...addedOptionsOf(layer).flatMap(([name]) => (name === 'zeroOutputForMask' ? [] : [name])),
    ...activations.filter((name) => name === HARD_SIGMOID_6 || name === 'gelu_new'),
    REPAIRED[layer.getClassName()]?.(layer as unknown as Config),
  ].flatMap((reason) => (reason ? [`the ${reason} of ${layer.name}`] : []));
}

/** Plain tfjs is right about a mask that comes down a straight line of simple layers to a plain recurrent layer. */
function isMaskedAlike({ layer, inputs }: Step, steps: Step[]): boolean {
  const fillsGaps = field(layer, 'zeroOutputForMask') || isBidirectional(layer) || inputs.length > 1;
  if (!isRecurrent(layer) || (fillsGaps && field(layer, 'returnSequences'))) return false;
  for (let symbol = inputs[0]!; steps.some(({ outputs }) => outputs[0] === symbol); symbol = symbol.inputs[0]!) {
    const source = symbol.sourceLayer;
    if (startsMask(source)) return true;
    if (!handsMaskOnInTfjs(source) && !(isRnn(source) && field(source, 'returnSequences'))) break;
  }
  return false;
}

function reasonsInGraph(model: tf.LayersModel, hasMasks: boolean): string[] {
  const steps = stepsOf(model.inputs, model.outputs);
  return steps.flatMap((step) => {
    const { layer, kwargs } = step;
    if (kwargs) return [`the arguments that ${layer.name} was applied with`];
    // A mask changes nothing in a time-distributed layer that reads none.
    const reader = (field(layer, 'layer') as Layer | undefined) ?? layer;
    return hasMasks && readsMask(reader) && !isMaskedAlike(step, steps) ? [`the mask at ${layer.name}`] : [];
  });
}

export function patchSave(): void {
  patch(
    tf.LayersModel.prototype,
    'save',
    (stock) =>
      async function (this: tf.LayersModel, ...args) {
        const result = await stock.apply(this, args);
        const layers = partsOf(this)
          .map(([, part]) => part)
          .filter(isLayer);
        const hasMasks = layers.some(startsMask);
        const reasons = layers.flatMap((layer) =>
          isModel(layer) ? reasonsInGraph(layer, hasMasks) : reasonsOf(layer),
        );
        if (heldWeightsOf(this).length > 0) reasons.push('the weights that its custom layers hold in their fields');
        if (reasons.length > 0) {
          warnOnce(
            'MODEL_NEEDS_FULGUR',
            `Plain tfjs may refuse ${this.name} or compute something else, because of ${[...new Set(reasons)].join(', ')}. ` +
              'Import fulgur in the program that loads it.',
          );
        }
        return result;
      },
  );
}
