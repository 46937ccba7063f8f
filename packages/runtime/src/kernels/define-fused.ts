// Makes one op out of a formula in tfjs ops and faster routes through TensorFlow's ops and Fulgur's own.
import * as tf from '@tensorflow/tfjs';
import { isGradEnabled, slotOf, type InputGradients, type KernelGradient } from '../autograd/tape.js';
import { defineKernel } from '../engine/define-kernel.js';
import { engine } from '../engine/internals.js';
import { nativeBackend, type NativeHandle } from '../native/binding.js';
import type { NativeOps } from '../native/ops.js';

/** The result, then by-products through which no gradient flows. */
export type FusedOutputs<T = tf.Tensor> = [result: T, ...byProducts: T[]];

/** A way to run the op natively. */
interface Route<Inputs, Attrs> {
  /** It may give more by-products than `formula`, for `backward`. */
  forward: (ops: NativeOps, inputs: Inputs, attrs: Attrs) => FusedOutputs<NativeHandle>;
  /** The positions of the outputs of `forward` that `backward` needs, in rising order. */
  saves: readonly number[];
  /** Per differentiable input, a function that gives its gradient. Only those that are needed are called. */
  backward: (
    ops: NativeOps,
    inputs: Inputs & { dy: tf.Tensor },
    saved: tf.Tensor[],
    attrs: Attrs,
  ) => { [Name in keyof Inputs]?: () => NativeHandle };
}

export interface FusedDefinition<Inputs, Attrs> extends Route<Inputs, Attrs> {
  /** Every input's name. An optional one may be left out of a call. */
  inputs: readonly (keyof Inputs & string)[];
  /** The inputs that have a gradient. */
  differentiable: readonly (keyof Inputs & string)[];
  /** The definition. It runs on the JavaScript backend, and higher derivatives go through it on both. */
  formula: (inputs: Inputs, attrs: Attrs) => FusedOutputs;
  /** Refuses bad values on the JavaScript backend, where reading them costs nothing. */
  checkValues?: (inputs: Inputs, attrs: Attrs) => void;
  /** The route through Fulgur's own ops, for the calls that it suits. */
  own?: Route<Inputs, Attrs> & { suits: (inputs: Inputs, attrs: Attrs) => boolean };
}

function named(names: readonly string[], tensors: readonly (tf.Tensor | undefined)[]): tf.NamedTensorMap {
  const map: tf.NamedTensorMap = {};
  for (let index = 0; index < names.length; index++) {
    const tensor = tensors[index];
    if (tensor) map[names[index]!] = tensor;
  }
  return map;
}

/** Registers the kernels `name` and `${name}Grad` and the gradient of the first, and returns the op. */
export function defineFused<Inputs extends object, Attrs extends object = object>(
  name: string,
  definition: FusedDefinition<Inputs, Attrs>,
): (inputs: Inputs, attrs: Attrs) => FusedOutputs {
  type Name = keyof Inputs & string;
  const { inputs: inputNames, differentiable, formula, checkValues, own } = definition;
  const routeFor = (inputs: Inputs, attrs: Attrs) => (own?.suits(inputs, attrs) ? own : definition);
  const saves = [...new Set([...definition.saves, ...(own?.saves ?? [])])].sort((a, b) => a - b);
  const savedNames = saves.map((position) => `output${position}`);
  const allNames = [...inputNames, ...savedNames];

  const kernel = defineKernel<tf.NamedTensorMap, Attrs, tf.Tensor[]>(name, {
    portable: (inputs, attrs) => {
      checkValues?.(inputs as Inputs, attrs);
      return formula(inputs as Inputs, attrs);
    },
    native: (ops, inputs, attrs) =>
      routeFor(inputs as Inputs, attrs)
        .forward(ops, inputs as Inputs, attrs)
        .map((handle) => ops.toTensor(handle)),
  });
  const gradientKernel = defineKernel<tf.NamedTensorMap, Attrs & { wanted: Name[] }, tf.Tensor[]>(`${name}Grad`, {
    native: (ops, inputs, attrs) => {
      const route = routeFor(inputs as Inputs, attrs);
      const saved = route.saves.map((position) => inputs[`output${position}`]!);
      const perInput = route.backward(ops, inputs as Inputs & { dy: tf.Tensor }, saved, attrs);
      return attrs.wanted.map((inputName) => ops.toTensor(perInput[inputName]!()));
    },
  });

  function throughFormula(inputs: tf.NamedTensorMap, wanted: Name[], dy: tf.Tensor, attrs: Attrs) {
    // Clones keep the gradients apart when one tensor is given as two inputs.
    const sources = wanted.map((inputName) => tf.clone(inputs[inputName]!));
    const replay = () => formula({ ...inputs, ...named(wanted, sources) } as Inputs, attrs)[0];
    return engine.gradients(replay, sources, dy).grads;
  }

  const gradient: KernelGradient = {
    kernelName: name,
    firstOutputOnly: true,
    inputsToSave: [...inputNames],
    outputsToSave: Array.from({ length: Math.max(-1, ...saves) + 1 }, (_, position) => saves.includes(position)),
    gradFunc: (dy, saved, attrs) => {
      const inputs = named(allNames, saved);
      const wanted = differentiable.filter((inputName) => inputs[inputName] && slotOf(inputs[inputName]));
      const gradients =
        nativeBackend() && !isGradEnabled()
          ? gradientKernel(Object.assign(inputs, { dy }), Object.assign({ wanted }, attrs as Attrs))
          : throughFormula(inputs, wanted, dy as tf.Tensor, attrs as Attrs);
      const perInput: InputGradients = {};
      wanted.forEach((inputName, index) => (perInput[inputName] = () => gradients[index] ?? null));
      return perInput as ReturnType<KernelGradient['gradFunc']>;
    },
  };
  tf.registerGradient(gradient);

  return (inputs, attrs) => {
    const given = inputNames.map((inputName) => inputs[inputName] as tf.Tensor | undefined);
    return kernel(named(inputNames, given), attrs) as FusedOutputs;
  };
}
