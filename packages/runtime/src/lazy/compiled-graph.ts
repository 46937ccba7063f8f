// A TensorFlow session that runs every trace of one structure.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TF_TYPE } from '../native/binding.js';
import { openSessionHere } from '../own/main-thread.js';
import { lower } from './lower.js';
import { TAG } from './saved-model.js';
import type { GraphBinding } from './storage.js';
import type { Trace } from './trace.js';

function load(binding: GraphBinding, savedModel: Uint8Array): number {
  const folder = mkdtempSync(join(tmpdir(), 'fulgur-graph-'));
  try {
    writeFileSync(join(folder, 'saved_model.pb'), savedModel);
    return openSessionHere(() => binding.loadSavedModel(folder, TAG));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

export class CompiledGraph {
  readonly #binding: GraphBinding;
  readonly #session: number;
  readonly #feeds: string;
  readonly #fetches: string;
  readonly #hasAlarm: boolean;

  constructor(trace: Trace, wanted: readonly number[]) {
    const { savedModel, feeds, fetches, alarm } = lower(trace, wanted);
    this.#binding = trace.storage.binding;
    this.#session = load(this.#binding, savedModel);
    this.#feeds = feeds.join();
    this.#fetches = (alarm ? [...fetches, alarm] : fetches).join();
    this.#hasAlarm = alarm !== undefined;
  }

  /** Gives a native handle per wanted slot, or undefined if a value was out of some op's safe range. */
  run({ storage, tensors, floats, ints }: Trace): number[] | undefined {
    const binding = this.#binding;
    const inputs = tensors.map((dataId) => storage.tensorMap.get(dataId).id);
    let ids: number[];
    try {
      if (floats.length > 0)
        inputs.push(binding.createTensor([floats.length], TF_TYPE.float32, new Float32Array(floats)));
      if (ints.length > 0) inputs.push(binding.createTensor([ints.length], TF_TYPE.int32, new Int32Array(ints)));
      ids = binding.runSavedModel(this.#session, inputs, this.#feeds, this.#fetches).map(({ id }) => id);
    } finally {
      for (const id of inputs.slice(tensors.length)) binding.deleteTensor(id);
    }
    if (!this.#hasAlarm) return ids;
    const alarm = ids.pop()!;
    const [raised] = binding.tensorDataSync(alarm);
    binding.deleteTensor(alarm);
    if (!raised) return ids;
    for (const id of ids) binding.deleteTensor(id);
    return undefined;
  }

  dispose(): void {
    this.#binding.deleteSavedModel(this.#session);
  }
}
