import {
  checkOptions,
  explainingOnceIgnored,
  checkValue,
  isBuffer,
  isLayer,
  isVariable,
  rules,
  setLayerFrozen,
  type tf,
} from '@fulgur/runtime';
import type { Named } from './fields.js';
import { setMode } from './modes.js';
import { isModule, register, stateOf } from './registry.js';
import { load, snapshot, type IncompatibleKeys, type LoadStateDictOptions, type StateDict } from './state-dict.js';
import { everyNameOf, membersOf, treeOf } from './tree.js';

const values = <T>(entries: Named<T>[]): T[] => entries.map(([, value]) => value);

/** Whether a parameter is frozen, itself or by a layer above it. */
export const isFrozen = (variable: tf.Variable): boolean => !variable.trainable;

function setFrozen(module: Module, frozen: boolean): void {
  const { holders, variables } = treeOf(module);
  for (const [, holder] of holders) if (isLayer(holder)) setLayerFrozen(holder, frozen);
  for (const [, variable] of variables) if (!isBuffer(variable)) variable.trainable = !frozen;
}

/**
 * A model, or a part of one. It finds its parameters in its own fields: `tf.Variable`s, tfjs layers and models, other
 * modules, and arrays, records and `Map`s of these. Subclasses declare their own `forward`.
 */
export class Module {
  /** Gives a tfjs layer or model the methods of a module and a typed `forward`. */
  static from<Model extends tf.layers.Layer>(model: Model): LayerModule<Model> {
    return new LayerModule(model);
  }

  constructor() {
    register(this);
  }

  /** Whether the module is in training mode, as a new one is. */
  get training(): boolean {
    return stateOf(this).training;
  }

  /** Sets the mode of this module and of every module and layer in it. */
  train(mode = true): this {
    checkValue('train', 'the mode', mode, rules.boolean);
    setMode(this, mode);
    return this;
  }

  /** Turns dropout off, and has batch norm use its moving statistics. */
  eval(): this {
    return this.train(false);
  }

  /** Every parameter, frozen ones too. A shared one appears once. */
  parameters(): tf.Variable[] {
    return values(this.namedParameters());
  }

  /**
   * Every parameter with its name: the field path, layer position and weight name, as in `encoder.0.kernel`.
   * A shared one has its first name, or with `removeDuplicate: false` each of them.
   */
  namedParameters(options: { removeDuplicate?: boolean } = {}): [name: string, parameter: tf.Variable][] {
    checkOptions('namedParameters', options, { removeDuplicate: rules.boolean });
    const { variables } = treeOf(this);
    return (options.removeDuplicate === false ? everyNameOf(this) : variables).filter(
      ([, variable]) => !isBuffer(variable),
    );
  }

  /** The variables that were made non-trainable, such as batch norm's moving statistics. */
  buffers(): tf.Variable[] {
    return values(this.namedBuffers());
  }

  /** Every buffer with its name. */
  namedBuffers(): [name: string, buffer: tf.Variable][] {
    return treeOf(this).variables.filter(([, variable]) => isBuffer(variable));
  }

  /** This module and every module in it. */
  modules(): Module[] {
    return values(this.namedModules());
  }

  /** This module, named `''`, and every module in it with its path. */
  namedModules(): [name: string, module: Module][] {
    return treeOf(this).holders.filter((entry): entry is Named<Module> => isModule(entry[1]));
  }

  /** The modules that this one holds directly. */
  children(): Module[] {
    return values(this.namedChildren());
  }

  /** The modules that this one holds directly, with their paths. */
  namedChildren(): [name: string, module: Module][] {
    const children = new Map<Module, string>();
    for (const [name, member] of membersOf(this)) {
      if (isVariable(member) || isLayer(member) || member === this || children.has(member)) continue;
      children.set(member, name);
    }
    return [...children].map(([child, name]) => [name, child]);
  }

  /** Stops every parameter from training and batch norm from updating its statistics, and calls `eval()`. */
  freeze(): this {
    setFrozen(this, true);
    return this.eval();
  }

  /** Makes every parameter trainable, however it was frozen, and calls `train()`. */
  unfreeze(): this {
    setFrozen(this, false);
    return this.train();
  }

  /** Sets every parameter's `grad` to `null`. */
  zeroGrad(): void {
    for (const parameter of this.parameters()) parameter.grad = null;
  }

  /** A snapshot of the parameters and buffers, which later training does not change. The caller's scope owns it. */
  stateDict(): StateDict {
    return snapshot(this);
  }

  /**
   * Copies values into the parameters and buffers, or on a mismatch throws and changes nothing. A layer that is not
   * built yet gets its values when it is. A tied weight may come under any of its names.
   */
  loadStateDict(stateDict: StateDict, options: LoadStateDictOptions = {}): IncompatibleKeys {
    checkOptions('loadStateDict', options, { strict: rules.boolean });
    return explainingOnceIgnored(
      () => treeOf(this).holders,
      () => load(this, stateDict, options.strict ?? true),
    );
  }

  /** Frees the parameters, their gradients and the buffers. */
  dispose(): void {
    for (const [, variable] of treeOf(this, { build: false }).variables) variable.dispose();
  }
}

/** What {@link Module.from} returns. */
export class LayerModule<Model extends tf.layers.Layer = tf.layers.Layer> extends Module {
  constructor(model: Model) {
    super();
    checkValue('Module.from', 'the argument', model, rules.custom('a tfjs layer or LayersModel', isLayer));
    stateOf(this).wrapped = model;
    treeOf(this);
  }

  /** The tfjs layer or model itself, for `model.save` and the like. */
  get model(): Model {
    return stateOf(this).wrapped as Model;
  }

  /** Applies the layer or model. For one with several outputs, name their type: `forward<tf.Tensor[]>(x)`. */
  forward<Output extends tf.Tensor | tf.Tensor[] = tf.Tensor>(
    input: tf.Tensor | tf.Tensor[],
    kwargs?: { training?: boolean; [name: string]: unknown },
  ): NoInfer<Output> {
    return this.model.apply(input, kwargs) as Output;
  }
}
