// Enters the ops of src/ops in tfjs's registries of kernels and gradients, and fills the gaps in those.
import * as tf from '@tensorflow/tfjs';
import { JAVASCRIPT_BACKEND, NATIVE_BACKEND } from '../backend/binding.js';
import { engine } from '../backend/internals.js';
import { mapTensors } from '../engine/containers.js';
import { kernelRegistry } from '../engine/dispatch.js';
import '../ops/index.js';
import { definitions, formulaKernel, routingKernel } from '../ops/support/define.js';
import { patch } from './patch.js';

/** tfjs's type hides that there may be none. */
const stockKernel = (name: string, backend: string): tf.KernelFunc | undefined =>
  (tf.getKernel(name, backend) as tf.KernelConfig | undefined)?.kernelFunc;

function replaceKernel(kernelName: string, backendName: string, kernelFunc: tf.KernelFunc): void {
  if (stockKernel(kernelName, backendName)) tf.unregisterKernel(kernelName, backendName);
  tf.registerKernel({ kernelName, backendName, kernelFunc });
}

/** Runs a kernel of the JavaScript backend on a copy of the inputs. */
function onCopies(kernelFunc: tf.KernelFunc): tf.KernelFunc {
  return ({ inputs, attrs }) => {
    // A backend of its own is collected with all that it holds. `firstUse` would print an advertisement.
    const backend = new tf.MathBackendCPU();
    Object.assign(backend, { firstUse: false });
    const copies = mapTensors(
      inputs,
      ({ dataId, shape, dtype }) => backend.makeTensorInfo(shape, dtype, engine.readSync(dataId)) as tf.Tensor,
    );
    const result = kernelFunc({ inputs: copies, attrs, backend });
    const bringBack = ({ dataId, shape, dtype }: tf.TensorInfo): tf.Tensor =>
      tf.engine().makeTensor(backend.readSync(dataId) as tf.backend_util.TypedArray, shape, dtype);
    return Array.isArray(result) ? result.map(bringBack) : bringBack(result);
  };
}

function addMissingKernels(): void {
  for (const { kernelName, kernelFunc } of tf.getKernelsForBackend(JAVASCRIPT_BACKEND)) {
    if (!stockKernel(kernelName, NATIVE_BACKEND)) replaceKernel(kernelName, NATIVE_BACKEND, onCopies(kernelFunc));
  }
}

/** The JavaScript kernel writes the updates into its input. */
function repairScatterUpdate(): void {
  const stock = stockKernel(tf.TensorScatterUpdate, JAVASCRIPT_BACKEND)!;
  replaceKernel(tf.TensorScatterUpdate, JAVASCRIPT_BACKEND, ({ inputs, attrs, backend }) => {
    const { dataId, shape, dtype } = inputs.tensor!;
    const tensor = tf.engine().makeTensor(engine.readSync(dataId) as tf.TypedArray, shape, dtype);
    try {
      return stock({ inputs: { ...inputs, tensor }, attrs, backend });
    } finally {
      tensor.dispose();
    }
  });
}

/** On the registry itself, since a program may have imported `registerKernel` before Fulgur could replace it. */
function countRegistrations(): void {
  const { _tfGlobals } = globalThis as unknown as { _tfGlobals: Map<string, Map<string, tf.KernelConfig>> };
  const registry = _tfGlobals.get('kernelRegistry')!;
  patch(registry, 'set', (stock) => (key, config) => {
    kernelRegistry.changes++;
    return stock.call(registry, key, config);
  });
}

export function patchKernels(): void {
  const hasNative = Boolean(tf.findBackendFactory(NATIVE_BACKEND));
  repairScatterUpdate();
  if (hasNative) addMissingKernels();
  for (const definition of definitions.values()) {
    const { name, routes, gradient } = definition;
    const formula = formulaKernel(definition);
    if (formula) replaceKernel(name, JAVASCRIPT_BACKEND, formula);
    if (hasNative && (formula || routes.length > 0)) {
      replaceKernel(name, NATIVE_BACKEND, routingKernel(definition, formula ?? stockKernel(name, NATIVE_BACKEND)));
    }
    if (gradient) tf.registerGradient({ ...gradient, kernelName: name });
  }
  for (const { kernelFunc } of tf.getKernelsForBackend(NATIVE_BACKEND)) kernelRegistry.builtIn.add(kernelFunc);
  countRegistrations();
}
