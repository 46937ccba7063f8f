// Making and freeing a tensor takes tfjs about fifty function calls, which is most of a small model's step until V8
// has optimized them. These do the same accounting with one look-up per table.
import * as tf from '@tensorflow/tfjs';
import { nativeBackend, type NativeBackend } from '../backend/binding.js';
import { backendTable, engineTable, type CountedEntry } from '../backend/buffer-tables.js';
import { engine } from '../backend/internals.js';
import { SLOT } from '../engine/ownership.js';
import { patch, replaceMembers } from './patch.js';

interface CountingBackend extends NativeBackend {
  tensorMap: { data: object; dataIdsCount: number; get: (dataId: object) => CountedEntry };
  disposeData(dataId: object, force?: boolean): boolean;
}

const { get: infoOf, set: setInfo } = engineTable;
const { get: entryOf, set: setEntry } = backendTable;

/** Zero for the types that tfjs counts in other ways. */
const bytesPerValue = (dtype: tf.DataType): number =>
  dtype === 'float32' || dtype === 'int32' ? 4 : dtype === 'bool' ? 1 : 0;

const RANK_TYPES = ['0', '1', '2', '3', '4'];

/** The fields of tfjs's constructor, then those that a tensor gets later. */
function initialize(this: Record<string | symbol, unknown>, shape: number[], dtype: tf.DataType, dataId: object): void {
  const rank = shape.length;
  const strides = new Array<number>(rank > 1 ? rank - 1 : 0);
  let size = 1;
  for (let axis = rank - 1; axis >= 0; axis--) {
    size *= shape[axis]!;
    if (axis > 0) strides[axis - 1] = size;
  }
  this.kept = false;
  this.isDisposedInternal = false;
  this.shape = shape.slice();
  this.dtype = dtype;
  this.size = size;
  this.strides = strides;
  this.dataId = dataId;
  this.id = engine.nextTensorId();
  this.rankType = rank < RANK_TYPES.length ? RANK_TYPES[rank] : 'higher';
  this.scopeId = -1;
  this[SLOT] = undefined;
  this.kerasMask = undefined;
}
initialize.prototype = tf.Tensor.prototype;
const NewTensor = initialize as unknown as new (shape: number[], dtype: tf.DataType, dataId: object) => tf.Tensor;

function shortenEngine(): void {
  patch(engine, 'makeTensorFromTensorInfo', (stock) => (source, backend) => {
    const { dataId, dtype } = source;
    const width = bytesPerValue(dtype);
    if (width === 0) return stock.call(engine, source, backend);
    const tensor = new NewTensor(source.shape, dtype, dataId);
    const { state } = engine;
    const bytes = tensor.size * width;
    state.numTensors++;
    state.numBytes += bytes;
    if (infoOf(dataId) === undefined) {
      state.numDataBuffers++;
      setInfo(dataId, { backend: backend ?? engine.backend, dtype, shape: tensor.shape, bytes });
    }
    return engine.track(tensor);
  });

  patch(engine, 'disposeTensor', (stock) => (tensor) => {
    const { dataId } = tensor;
    const info = infoOf(dataId);
    const width = bytesPerValue(tensor.dtype);
    if (info === undefined || width === 0) return stock.call(engine, tensor);
    const { state } = engine;
    state.numTensors--;
    state.numBytes -= tensor.size * width;
    if (!info.backend.disposeData(dataId)) return;
    setInfo(dataId);
    state.numDataBuffers--;
  });

  patch(engine, 'removeDataId', () => (dataId, backend) => {
    if (infoOf(dataId)?.backend !== backend) return;
    setInfo(dataId);
    engine.state.numDataBuffers--;
  });
}

function shortenBackend(backend: CountingBackend): void {
  const { tensorMap } = backend;
  replaceMembers(tensorMap, { data: backendTable });
  // tfjs's own fetches a buffer that another backend holds.
  patch(tensorMap, 'get', (stock) => (dataId) => entryOf(dataId) ?? stock.call(tensorMap, dataId));
  patch(backend, 'disposeData', () => (dataId, force) => {
    const entry = entryOf(dataId);
    if (entry === undefined) return true;
    if (--entry.refCount > 0 && !force) return false;
    if (entry.id >= 0) backend.binding.deleteTensor(entry.id);
    tensorMap.dataIdsCount--;
    setEntry(dataId);
    return true;
  });
}

export function patchBookkeeping(): void {
  const backend = nativeBackend();
  // A WeakMap cannot be listed, so buffers made before Fulgur was loaded could not be carried over.
  if (!backend || engine.state.numDataBuffers > 0) return;
  const useTable = () => Object.assign(engine.state, { tensorInfo: engineTable });
  useTable();
  // It makes a new state.
  patch(engine, 'reset', (stock) => () => {
    stock.call(engine);
    useTable();
  });
  shortenEngine();
  shortenBackend(backend as CountingBackend);
}
