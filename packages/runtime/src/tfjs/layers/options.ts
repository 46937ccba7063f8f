// Every option of a layer takes effect or is refused. tfjs's constructors drop those they do not know.
import * as tf from '@tensorflow/tfjs';
import { describeValue, FulgurError } from '../../base/errors.js';
import { isPlainObject } from '../../engine/containers.js';
import { isBuiltIn, isLayer, isOneOf, layerClass, type Layer } from './internals.js';
import { noteOnceIgnored } from './once-ignored.js';
import { patch } from '../patch.js';

type Options = Record<string, unknown>;

const GROUPS = { groups: 1 };
const LAST = { dataFormat: 'channelsLast' };
const KEEPDIMS = { keepdims: false };
const ZEROS = { zeroOutputForMask: false };

/** Keras's options that Fulgur adds to each class, with the values at which they do nothing. Each becomes a field. */
const ADDED: Record<string, Options | undefined> = {
  Conv1D: GROUPS,
  Conv2D: GROUPS,
  Conv3D: GROUPS,
  ELU: { alpha: 1 },
  ReLU: { negativeSlope: 0, threshold: 0 },
  MaxPooling1D: LAST,
  AveragePooling1D: LAST,
  GlobalMaxPooling1D: { ...LAST, ...KEEPDIMS },
  GlobalAveragePooling1D: { ...LAST, ...KEEPDIMS },
  GlobalMaxPooling2D: KEEPDIMS,
  GlobalAveragePooling2D: KEEPDIMS,
  GRUCell: { resetAfter: false },
  RNN: ZEROS,
  SimpleRNN: ZEROS,
  GRU: ZEROS,
  LSTM: ZEROS,
  ConvLSTM2D: ZEROS,
};

/** Fields that tfjs leaves out of a config, so that a saved model came back as another. */
const FORGOTTEN: Record<string, string[] | undefined> = {
  Conv1D: ['dataFormat'],
  Conv2DTranspose: ['dilationRate'],
  Conv3DTranspose: ['dilationRate'],
  SeparableConv2D: ['depthMultiplier'],
  DepthwiseConv2D: ['depthwiseConstraint'],
  AlphaDropout: ['noiseShape'],
};

/** Keras's options that are refused, unless they have this value or the layer has a field for them. */
const REFUSED: Options = {
  ...GROUPS,
  ...LAST,
  ...KEEPDIMS,
  activityRegularizer: null,
  adjustment: null,
  antialias: false,
  betaConstraint: null,
  gammaConstraint: null,
  loraRank: null,
  outputPadding: null,
  padToAspectRatio: false,
  quantizationConfig: null,
  ragged: false,
  renorm: false,
  rmsScaling: false,
  sparse: false,
  synchronized: false,
  timeMajor: false,
  virtualBatchSize: null,
};

const WITHOUT_IT = 'Remove it to get what plain tfjs computes, which ignores it.';

const passesMaskInKeras = isOneOf('LeakyReLU', 'ELU', 'ThresholdedReLU', 'Softmax', 'Rescaling');
const fieldsOf = (layer: unknown): Options => layer as Options;
const isSet = (value: unknown, idle: unknown): boolean => value != null && value !== idle;

export function refuseOption(layer: string, option: string, value: unknown, remedy = ''): never {
  const message = `${layer} does not support ${option}: ${describeValue(value)}. ${remedy}`;
  throw new FulgurError('UNSUPPORTED_LAYER_OPTION', message.trimEnd());
}

/** The added options that this layer uses. */
export const addedOptionsOf = (layer: Layer): [name: string, value: unknown][] =>
  Object.entries(ADDED[layer.getClassName()] ?? {})
    .filter(([name, idle]) => isSet(fieldsOf(layer)[name], idle))
    .map(([name]) => [name, fieldsOf(layer)[name]]);

function takeOptions(layer: Layer, options: Options): void {
  const [type, fields] = [layer.getClassName(), fieldsOf(layer)];
  // A ready-made recurrent layer shares its options with its cell.
  const cell = type === 'GRU' || type === 'ConvLSTM2D' ? fieldsOf(fields.cell) : {};
  for (const [name, idle] of Object.entries(ADDED[type] ?? {})) fields[name] = options[name] ?? idle;
  for (const [name, idle] of Object.entries(REFUSED)) {
    if (isSet(options[name], idle) && fields[name] == null && cell[name] == null)
      refuseOption(type, name, options[name], WITHOUT_IT);
  }
  const added = addedOptionsOf(layer).map(([name]) => name);
  noteOnceIgnored(layer, added, options);
  if (passesMaskInKeras(layer)) layer.supportsMasking = true;
  if (type === 'GRU') cell.resetAfter = options.resetAfter ?? false;
  if (type === 'LeakyReLU') fields.alpha = options.negativeSlope ?? fields.alpha;
  if (type === 'SeparableConv2D') {
    // tfjs reads the depthwise one twice. A dense layer turns a name or a config into an initializer.
    const kernelInitializer = (options.pointwiseInitializer ?? 'glorotUniform') as string;
    fields.pointwiseInitializer = fieldsOf(
      tf.layers.dense({ name: type, units: 1, kernelInitializer }),
    ).kernelInitializer;
  }
  if (type === 'Bidirectional') {
    if (options.backwardLayer) refuseOption(type, 'backwardLayer', options.backwardLayer, WITHOUT_IT);
    for (const half of [fields.forwardLayer, fields.backwardLayer])
      fieldsOf(half).zeroOutputForMask = fields.returnSequences;
  }
  if (options.trainable === false && (type === 'Bidirectional' || type === 'TimeDistributed')) layer.trainable = false;
}

function construct<Made>(options: unknown, make: (options: unknown) => Made, type?: string): Made {
  const given = isPlainObject(options) ? options : {};
  // tfjs's constructors throw at these two.
  const hidden = given.resetAfter
    ? { resetAfter: false }
    : type?.toLowerCase() === 'elu' && given.alpha != null && { alpha: 1 };
  const made = make(hidden ? { ...given, ...hidden } : options);
  if (isLayer(made) && isBuiltIn(made)) takeOptions(made, given);
  return made;
}

function completeConfig(type: string): void {
  patch(
    layerClass(type).prototype,
    'getConfig',
    (stock) =>
      function (this: Layer) {
        const config: Options = { ...stock.call(this), ...Object.fromEntries(addedOptionsOf(this)) };
        for (const name of FORGOTTEN[type] ?? []) {
          const value = fieldsOf(this)[name];
          config[name] =
            value instanceof tf.serialization.Serializable
              ? { className: value.getClassName(), config: value.getConfig() }
              : value;
        }
        return config as tf.serialization.ConfigDict;
      },
  );
}

export function patchOptions(): void {
  const factories = tf.layers as unknown as Record<string, (options: unknown) => unknown>;
  for (const name of Object.keys(factories).filter((name) => /^[a-z]/.test(name))) {
    patch(factories, name, (stock) => (options) => construct(options, stock, name));
  }
  for (const [type, entry] of Object.entries(tf.serialization.SerializationMap.getMap().classNameMap)) {
    const prototype: unknown = entry[0].prototype;
    if (!isLayer(prototype) || prototype instanceof tf.LayersModel || entry[0] === (tf.LayersModel as unknown))
      continue;
    patch(
      entry,
      1,
      (stock) =>
        (cls, config, ...rest: unknown[]) =>
          construct(config, (options) => Reflect.apply(stock, undefined, [cls, options, ...rest]) as never, type),
    );
  }
  new Set([...Object.keys(ADDED), ...Object.keys(FORGOTTEN)]).forEach(completeConfig);
}
