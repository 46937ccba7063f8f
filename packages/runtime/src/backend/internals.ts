// The private parts of tfjs's engine that Fulgur relies on. tfjs is pinned exactly, and tests cover each of them.
import * as tf from '@tensorflow/tfjs';

export interface Scope {
  track: tf.Tensor[];
  name: string;
  id: number;
}

export type KernelResult = tf.Tensor | tf.Tensor[];
export type CustomGradientFunction = (...args: (tf.Tensor | tf.GradSaveFunc)[]) => {
  value: tf.Tensor;
  gradFunc: (dy: tf.Tensor, saved: tf.Tensor[]) => KernelResult;
};

interface Engine {
  readonly backend: tf.KernelBackend;
  readonly backendName: string;
  readonly state: {
    activeScope: Scope | null | undefined;
    scopeStack: Scope[];
    nextScopeId: number;
    kernelDepth: number;
    numTensors: number;
    numBytes: number;
    numDataBuffers: number;
    profiling: boolean;
    tensorInfo: WeakMap<object, { backend: tf.KernelBackend }>;
  };
  startScope(name?: string): void;
  endScope(result?: unknown): void;
  track<T extends tf.Tensor>(tensor: T): T;
  keep<T extends tf.Tensor>(tensor: T): T;
  makeTensorFromTensorInfo(info: tf.TensorInfo, backend?: tf.KernelBackend): tf.Tensor;
  reset(): void;
  nextTensorId(): number;
  disposeTensor(tensor: tf.Tensor): void;
  moveData(to: tf.KernelBackend, dataId: object): void;
  readSync(dataId: object): tf.backend_util.BackendValues;
  removeDataId(dataId: object, backend: object): void;
  runKernel(name: string, inputs: tf.NamedTensorMap, attrs?: tf.NamedAttrMap): KernelResult;
  runKernelFunc(call: { kernelName: string; inputs: tf.NamedTensorMap; attrs?: tf.NamedAttrMap }): KernelResult;
  customGrad(define: CustomGradientFunction): (...inputs: tf.Tensor[]) => tf.Tensor;
  gradients(
    forward: () => tf.Tensor,
    sources: tf.Tensor[],
    dy?: tf.Tensor | null,
    allowNoGradients?: boolean,
  ): { value: tf.Tensor; grads: (tf.Tensor | undefined)[] };
}

export const engine = tf.engine() as unknown as Engine;
