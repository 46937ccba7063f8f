// Freezes and thaws the parts of a model.
import { captureModes, Module, nn } from '@fulgur/nn';
import { checkValue, isLayer, rules, type tf } from '@fulgur/runtime';

/** A module, a tfjs layer or model, or any nesting of lists of these. */
export type ModelParts = Module | tf.layers.Layer | Iterable<ModelParts>;

const LIST = rules.custom(
  'a Module, a tfjs layer, or a list of those',
  (value) => typeof value === 'object' && value !== null && Symbol.iterator in value,
);

export function modulesOf(parts: ModelParts): Module[] {
  if (parts instanceof Module) return [parts];
  if (isLayer(parts)) return [Module.from(parts)];
  checkValue('Finetuning', 'a part of the model', parts, LIST);
  return [...parts].flatMap(modulesOf);
}

const ownerOf = (name: string): string => name.slice(0, name.lastIndexOf('.') + 1);

const nnBatchNormsIn = (module: Module) =>
  module.modules().filter((part) => part instanceof nn.BatchNorm1d || part instanceof nn.BatchNorm2d);

/** The parameters of `nn`'s batch norms, and of the tfjs layers that keep a moving mean. */
export function batchNormParameters(module: Module): tf.Variable[] {
  const means = module.namedBuffers().filter(([name]) => name === `${ownerOf(name)}moving_mean`);
  const layers = new Set(means.map(([name]) => ownerOf(name)));
  return [
    ...module.namedParameters().flatMap(([name, parameter]) => (layers.has(ownerOf(name)) ? [parameter] : [])),
    ...nnBatchNormsIn(module).flatMap((norm) => norm.parameters()),
  ];
}

/** Thaws the batch norms of a frozen module. */
export function trainBatchNorms(module: Module): void {
  for (const parameter of batchNormParameters(module)) parameter.trainable = true;
  for (const norm of nnBatchNormsIn(module)) norm.trackRunningStats = true;
}

/** Unlike `Module.freeze` and `unfreeze`, it leaves the modes alone, so dropout goes on as it was. */
export function setTrainable(module: Module, trainable: boolean): void {
  const restoreModes = captureModes(module);
  // This undoes a `trainable = false` on a layer, under which no single weight could be thawed.
  module.unfreeze();
  if (!trainable) module.freeze();
  restoreModes();
  for (const norm of nnBatchNormsIn(module)) norm.trackRunningStats = trainable;
}
