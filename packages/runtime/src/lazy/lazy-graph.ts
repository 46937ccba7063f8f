// Records kernel calls instead of running them, and runs what is pending as one TensorFlow graph.
import type * as tf from '@tensorflow/tfjs';
import { currentTape } from '../autograd/tape.js';
import { dispatchState, withDispatch, type KernelRunner } from '../engine/dispatch-state.js';
import { executeKernel } from '../engine/dispatch.js';
import { engine, type KernelResult } from '../engine/internals.js';
import { FulgurError } from '../errors.js';
import { NATIVE_BACKEND, nativeBackend } from '../native/binding.js';
import { checkOptions, rules } from '../options.js';
import { learn, learnWithParameters, type Call, type Lesson } from './learn.js';
import { DATA_ATTRIBUTES } from './op-traits.js';
import { NO_HANDLE, prepareStorage, settle, type Entry, type Storage } from './storage.js';
import { TemplateCache, withAttrs, type TrieNode } from './template-cache.js';
import { TraceRunner, type LazyStats } from './trace-runner.js';
import { Trace } from './trace.js';
import { installAssignmentUndo } from './undo.js';

/** The options of {@link LazyGraph}. */
export interface LazyGraphOptions {
  /** How many compiled graphs are kept. The least recently used goes first. Default 32. */
  maxGraphs?: number;
}

/** A loop that never marks must not grow a trace for ever. */
const MAX_CALLS = 20_000;

/** The call's attributes that are data, provided that all are numbers. */
function parametersOf(kernel: string, attrs: tf.NamedAttrMap | undefined): readonly string[] | undefined {
  const names = DATA_ATTRIBUTES.get(kernel);
  return names?.every((name) => typeof attrs?.[name] === 'number') ? names : undefined;
}

/**
 * Inside {@link record}, an op gives a pending tensor: it has a shape and a type, but no values until {@link markStep}.
 * Anyone may read it or use it eagerly before that, which runs what is pending. Results are eager's, bit for bit.
 */
export class LazyGraph {
  readonly stats: LazyStats = {
    graphsCompiled: 0,
    cacheHits: 0,
    graphRuns: 0,
    replays: 0,
    graphsRejected: 0,
    earlyRuns: {},
  };
  readonly #storage: Storage;
  readonly #templates = new TemplateCache();
  readonly #runner: TraceRunner;
  #trace: Trace;

  constructor(options: LazyGraphOptions = {}) {
    checkOptions('LazyGraph', options, { maxGraphs: rules.integerFrom(1) });
    const backend = nativeBackend();
    if (!backend) {
      throw new FulgurError(
        'STRATEGY_UNAVAILABLE',
        `Lazy graphs need the native runtime, but the backend is '${engine.backendName}'. Run \`npx fulgur setup\`, ` +
          "or use strategy: 'single_device'.",
      );
    }
    this.#storage = prepareStorage(backend);
    this.#runner = new TraceRunner(this.stats, options.maxGraphs ?? 32);
    this.#trace = this.#newTrace();
    installAssignmentUndo();
  }

  /** Records the ops that `fn` calls before it returns. Those after an `await` run eagerly. */
  record<T>(fn: () => T): T {
    return withDispatch('executor', this.#execute, fn);
  }

  /**
   * Records `fn` and whatever follows it in the enclosing `enableGrad`, and marks when that ends. It is for steps that
   * are not one function of ours. Outside `enableGrad`, it records `fn` alone and marks at once.
   */
  recordRestOfStep<T>(fn: () => T): T {
    if (dispatchState.executor) return this.record(fn);
    const tape = currentTape();
    if (!tape) {
      const result = this.record(fn);
      this.markStep();
      return result;
    }
    dispatchState.executor = this.#execute;
    tape.onClose = () => {
      dispatchState.executor = undefined;
      this.markStep();
    };
    return fn();
  }

  /** Computes the pending tensors that are not yet disposed. It throws if an op refuses the values that it is given. */
  markStep(): void {
    this.#run();
  }

  /** Runs what is pending, then frees the graphs. Recording again starts from empty caches. */
  dispose(): void {
    try {
      this.#run();
    } finally {
      this.#runner.dispose();
      this.#templates.clear();
    }
  }

  #newTrace(): Trace {
    return new Trace(this.#storage, (cause) => this.#run(cause));
  }

  readonly #execute: KernelRunner = (kernel, inputs, attrs) => {
    if (engine.backendName !== NATIVE_BACKEND || engine.state.profiling) return executeKernel(kernel, inputs, attrs);
    if (this.#trace.templates.length >= MAX_CALLS) this.#run('too many pending ops');
    const tensors: tf.Tensor[] = [];
    const entries: Entry[] = [];
    let typed = this.#templates.start(kernel);
    for (const name in inputs) {
      const tensor = inputs[name];
      if (!tensor) continue;
      const entry = this.#storage.tensorMap.get(tensor.dataId);
      if (!this.#trace.accepts(entry)) settle(entry, 'an op of another lazy graph');
      tensors.push(tensor);
      entries.push(entry);
      typed = typed.withInput(name, tensor.shape, entry.dtype);
    }
    const lesson = withAttrs(typed, attrs, parametersOf(kernel, attrs))?.lesson;
    if (typeof lesson === 'object') return this.#trace.append(lesson, tensors, entries, attrs);
    return this.#executeNow({ kernel, inputs, attrs }, entries, typed, lesson);
  };

  /** A call that is new runs at once, so that a wrong shape or type throws at the line that made it. */
  #executeNow(call: Call, entries: Entry[], typed: TrieNode, known: Lesson | undefined): KernelResult {
    const { kernel, inputs, attrs } = call;
    const parameters = parametersOf(kernel, attrs);
    const node = withAttrs(typed, attrs, parameters);
    const obstacle = node ? (known as string | undefined) : 'has attributes that cannot be compared';
    for (const entry of entries) settle(entry, obstacle ? `${kernel} ${obstacle}` : 'a new op or shape');
    if (!node || obstacle) return executeKernel(kernel, inputs, attrs);
    const [result, lesson] = learn(this.#storage, call);
    const general = parameters ? learnWithParameters(this.#storage, call, parameters) : lesson;
    this.#templates.store(node, general ?? 'computes with its attributes in JavaScript');
    return result;
  }

  #run(earlyCause?: string): void {
    const trace = this.#trace;
    if (trace.templates.length === 0) return;
    this.#trace = this.#newTrace();
    const alive = trace.pending.filter((entry) => entry.refCount > 0);
    try {
      if (alive.length === 0) return;
      if (earlyCause) this.stats.earlyRuns[earlyCause] = (this.stats.earlyRuns[earlyCause] ?? 0) + 1;
      const { ids, error } = this.#runner.run(
        trace,
        alive.map((entry) => entry.slot!),
      );
      alive.forEach((entry, index) => {
        entry.id = ids[index]!;
        entry.producer = undefined;
        if (entry.id === NO_HANDLE) entry.failure = error;
      });
      if (!error) return;
      for (const undo of trace.undos.reverse()) undo();
      throw error;
    } finally {
      trace.release();
    }
  }
}
