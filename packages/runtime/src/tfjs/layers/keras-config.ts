// Turns the config of a model from current Keras into one that tfjs reads. Its keys and strings are in camel case by now.
import * as tf from '@tensorflow/tfjs';
import { isDeepStrictEqual } from 'node:util';
import { FulgurError } from '../../base/errors.js';
import { isPlainObject } from '../../engine/containers.js';
import { isCustomClass, layerClass } from './internals.js';
import { refuseOption } from './options.js';
import { patch } from '../patch.js';

type Config = Record<string, unknown>;
type Link = [layer: string, node: number, tensor: number, kwargs?: Config];

interface Entry {
  className: string;
  config: Config;
  name?: string;
  inboundNodes?: (Link[] | { args: unknown[]; kwargs: Config })[];
}

const MODELS = ['Sequential', 'Functional', 'Model'];
const DTYPES: Config = {
  int64: 'int32',
  int16: 'int32',
  int8: 'int32',
  uint8: 'int32',
  float64: 'float32',
  float16: 'float32',
  bfloat16: 'float32',
};
// tfjs cannot read its own spelling of gelu_new back.
const ACTIVATIONS: Config = { silu: 'swish', geluNew: 'gelu_new' };

const camel = (name: string): string => name.replace(/_+(\w|$)/g, (_, next: string) => next.toUpperCase());
const isEntry = (value: unknown): value is Entry & Config =>
  isPlainObject(value) && typeof value.className === 'string';

function invalid(message: string): never {
  throw new FulgurError('INVALID_MODEL', `The model cannot be loaded: ${message}.`);
}

const refuseMask = (className: string): never => invalid(`a ${className} is given a tensor as its argument 'mask'`);

/** The tensors in a call's arguments, in order. Fulgur's `loadLayersModel` adds each one's exact `name`. */
function linksIn(value: unknown): Link[] {
  if (isEntry(value) && value.className === 'KerasTensor') {
    const [mangled, node, tensor] = value.config.kerasHistory as Link;
    return [[(value.config.name as string | undefined) ?? mangled, node, tensor, { isMangled: !value.config.name }]];
  }
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(linksIn) : [];
}

/** A model's inputs or outputs, which Keras writes as one link, or as nested lists and records of them. */
function endsIn(value: unknown): Link[] {
  if (Array.isArray(value) && typeof value[0] === 'string') return [value as Link];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(endsIn) : [];
}

/** Keras 3 writes a call as arguments, and writes out the ops that compute masks, which here travel by themselves. */
function relink(model: Config, keras3: boolean): void {
  const layers = model.layers as Entry[];
  const [exact, byCamel] = [new Map<string, Entry>(), new Map<string, Entry[]>()];
  for (const layer of layers) {
    exact.set(layer.name!, layer);
    byCamel.set(camel(layer.name!), [...(byCamel.get(camel(layer.name!)) ?? []), layer]);
  }
  const find = ([name, , , about]: Link): Entry => {
    const found = !about?.isMangled && exact.has(name) ? [exact.get(name)!] : (byCamel.get(name) ?? []);
    const remedy = found.length > 1 ? ". Load it with the loadLayersModel of Fulgur's tf" : '';
    return found.length === 1 ? found[0]! : invalid(`${found.length} layers answer to the name ${name}${remedy}`);
  };
  const resolve = (link: Link, isArgument = false): Link => {
    const [layer, [, node, tensor]] = [find(link), link];
    // tfjs counts a model's own graph as its first call. Keras 3 does only where a Functional gives the outputs.
    const isShifted = keras3 && (isArgument ? MODELS.includes(layer.className) : layer.className === 'Sequential');
    return [layer.name!, node + Number(isShifted), tensor];
  };
  const makesMasks = /"maskZero":true|"className":"Masking"/.test(JSON.stringify(layers));
  const needed = new Set<Entry>();
  const need = ([name]: Link): void => void needed.add(exact.get(name)!);
  const [inputs, outputs] = [model.inputLayers, model.outputLayers].map((ends) =>
    endsIn(ends).map((end) => resolve(end)),
  );
  Object.assign(model, { inputLayers: inputs, outputLayers: outputs });
  for (const { className, inboundNodes = [] } of layers) {
    const links = inboundNodes.flatMap((node) => (Array.isArray(node) ? node : []));
    if (links.some((link) => link[3]?.mask)) refuseMask(className);
  }
  if (!keras3) return;
  [...inputs!, ...outputs!].forEach(need);
  for (const layer of needed) {
    layer.inboundNodes = layer.inboundNodes?.map((node) => {
      if (Array.isArray(node)) return (node.forEach(need), node);
      const { mask, training, ...others } = node.kwargs;
      const isOwnMask = (link: Link) => !makesMasks || find(link).className === 'InputLayer';
      if (linksIn(mask).some(isOwnMask)) refuseMask(layer.className);
      const constant = node.args.find((arg) => linksIn(arg).length === 0);
      if (constant !== undefined) refuseOption(layer.className, 'a constant as input', constant);
      const links = linksIn([node.args, others]).map((link) => resolve(link, true));
      links.forEach(need);
      // Keras 3 writes `training: false` for every call that did not say.
      return links.map(([name, index, tensor]): Link => [name, index, tensor, training ? { training } : {}]);
    });
  }
  model.layers = layers.filter((layer) => needed.has(layer));
}

/** Keras writes both halves, under the names that tfjs gives its two copies of one layer. */
function keepOneHalf(config: Config): void {
  const [forward, backward] = [config.layer, config.backwardLayer] as [Entry, Entry | null | undefined];
  if (!backward) return;
  const mirrored = { ...forward.config, name: backward.config.name, goBackwards: !forward.config.goBackwards };
  if (forward.className !== backward.className || !isDeepStrictEqual(mirrored, backward.config)) return;
  forward.config.name = String(forward.config.name).replace(/^forward_/, '');
  delete config.backwardLayer;
}

function convertEntry(entry: Entry, keras3: boolean): unknown {
  const { className, config } = entry;
  // It differs between the two halves of a Bidirectional.
  Reflect.deleteProperty(entry, 'sharedObjectId');
  if (className === 'Tuple') return config?.value ?? Reflect.get(entry, 'items');
  if (!isPlainObject(config)) return entry;
  if (className === 'L1' || className === 'L2') return { className: 'L1L2', config: { l1: 0, l2: 0, ...config } };
  if (className === 'OrthogonalInitializer') return { className: 'Orthogonal', config };
  if (isEntry(config.dtype)) config.dtype = 'float32';
  // Its config means what its own code takes it to.
  if (isCustomClass(className)) return entry;
  if (typeof config.dtype === 'string') config.dtype = DTYPES[config.dtype] ?? config.dtype;
  for (const key of ['activation', 'recurrentActivation']) {
    const name = config[key];
    if (typeof name === 'string')
      config[key] = keras3 && name === 'hardSigmoid' ? HARD_SIGMOID_6 : (ACTIVATIONS[name] ?? name);
  }
  if (className === 'InputLayer') config.batchInputShape ??= config.batchShape;
  if (className === 'BatchNormalization' && Array.isArray(config.axis)) {
    config.axis = config.axis.length === 1 ? config.axis[0] : refuseOption(className, 'axis', config.axis);
  }
  // Keras 2 writes it, though the layer has no such weight.
  if (className === 'SeparableConv2D') delete config.kernelInitializer;
  if (className === 'Bidirectional') keepOneHalf(config);
  if (className === 'Functional' || className === 'Model') relink(config, keras3);
  return entry;
}

function convert(value: unknown, keras3: boolean): unknown {
  if (Array.isArray(value)) return value.map((item) => convert(item, keras3));
  if (!isPlainObject(value)) return value;
  const copy = Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, key === 'customObjects' ? item : convert(item, keras3)]),
  );
  return isEntry(copy) ? convertEntry(copy, keras3) : copy;
}

/** Only Keras 3 calls an input's shape so. */
const isFromKeras3 = ({ layers }: Config): boolean =>
  Array.isArray(layers) &&
  layers.some(
    (layer) =>
      isEntry(layer) && layer.className === 'InputLayer' && !layer.config.batchInputShape && layer.config.batchShape,
  );

/** Keras 3's hard sigmoid has a slope of 1/6. That of Keras 2 and tfjs has 1/5. */
export const HARD_SIGMOID_6 = 'hardSigmoid6';

export function patchKerasConfigs(): void {
  class HardSigmoid6 extends (layerClass<object>('linear') as unknown as new () => tf.serialization.Serializable & {
    getConfig(): tf.serialization.ConfigDict;
  }) {
    static className = HARD_SIGMOID_6;
    apply(x: tf.Tensor): tf.Tensor {
      return tf.tidy(() => x.add(3).relu6().div(6));
    }
  }
  tf.serialization.registerClass(HardSigmoid6 as never);
  const { classNameMap } = tf.serialization.SerializationMap.getMap();
  for (const className of MODELS) {
    patch(classNameMap[className]!, 1, (stock) => (cls, config, ...rest: unknown[]) => {
      const converted = convert({ className, config }, isFromKeras3(config)) as Entry;
      return Reflect.apply(stock, undefined, [cls, converted.config, ...rest]) as never;
    });
  }
}
