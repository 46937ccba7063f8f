// One accumulated quantity of a metric, and the tensors that it holds.
import {
  alias,
  checkValue,
  hasFailed,
  hold,
  HostTensor,
  isPending,
  isTensor,
  letGo,
  letGoAfterScope,
  rules,
  scoped,
  tf,
  type Rule,
} from '@fulgur/runtime';

/** How the states of several processes combine. */
export type StateReduction = 'sum' | 'mean' | 'min' | 'max' | 'cat';

type Single = number | tf.Tensor;
export type StateValue = Single | tf.Tensor[];
type Parked = number | HostTensor | HostTensor[];

const TENSOR = rules.custom('a tensor', (value) => isTensor(value) && !value.isDisposed);
const SINGLE = rules.custom('a number or a tensor', (value) => typeof value === 'number' || TENSOR.accepts(value));

const COMBINE = {
  sum: { numbers: (a: number, b: number) => a + b, tensors: tf.add },
  min: { numbers: Math.min, tensors: tf.minimum },
  max: { numbers: Math.max, tensors: tf.maximum },
};

function mapValue<From, To>(value: number | From | From[], convert: (item: From) => To): number | To | To[] {
  if (typeof value === 'number') return value;
  return Array.isArray(value) ? value.map((item) => convert(item)) : convert(value);
}

const toHost = (value: StateValue): Parked => mapValue(value, (tensor: tf.Tensor) => HostTensor.of(tensor));
const toDevice = (value: Parked): StateValue => mapValue(value, (host: HostTensor) => host.toTensor());

/** A 'cat' state grows with every batch. These counts save going through all of it each time. */
interface Progress {
  /** How many of the value's first tensors are known to be the held ones. */
  unchanged: number;
  /** How many of the first held tensors are known to have their values. */
  computed: number;
}

/** The list as a metric's `update` sees it. Whatever is written to it lowers `unchanged`. */
function watched(list: tf.Tensor[], progress: Progress): tf.Tensor[] {
  return new Proxy(list, {
    set(target, key, value) {
      const index = Number(key === 'length' ? value : String(key));
      if (index < progress.unchanged) progress.unchanged = index;
      return Reflect.set(target, key, value);
    },
  });
}

export class MetricState {
  readonly rule: Rule;
  readonly #initial: Parked;
  /** Set while the state holds no tensor. */
  #parked: Parked | undefined;
  #value: StateValue = 0;
  #held: tf.Tensor[] = [];
  readonly #progress: Progress = { unchanged: 0, computed: 0 };

  constructor(
    private readonly owner: string,
    private readonly name: string,
    initial: StateValue,
    private readonly reduction: StateReduction,
  ) {
    this.rule = reduction === 'cat' ? rules.arrayOf(TENSOR) : SINGLE;
    checkValue(owner, `the default of '${name}'`, initial, this.rule);
    this.#parked = this.#initial = toHost(initial);
  }

  get value(): StateValue {
    const parked = this.#parked;
    if (parked !== undefined) scoped(() => void (this.value = toDevice(parked)));
    return this.#value;
  }

  set value(value: StateValue) {
    checkValue(this.owner, `the state '${this.name}'`, value, this.rule);
    this.#parked = undefined;
    this.#value = Array.isArray(value) ? watched([...value], this.#progress) : value;
    this.#progress.unchanged = 0;
    this.retain();
  }

  /** Holds the tensors that have been put into the value, and gives up those that have left it. */
  retain(): void {
    const value = this.#value;
    const tensors = Array.isArray(value) ? value : isTensor(value) ? [value] : [];
    const progress = this.#progress;
    let same = progress.unchanged;
    while (same < tensors.length && tensors[same] === this.#held[same]) same++;
    const added = tensors.slice(same);
    if (!added.every(isTensor)) {
      tensors.length = same;
      checkValue(this.owner, `the state '${this.name}'`, added, this.rule);
    }
    const gone = this.#held.splice(same);
    added.forEach((tensor, offset) => this.#held.push((tensors[same + offset] = hold(tensor))));
    gone.forEach(letGoAfterScope);
    progress.unchanged = tensors.length;
    progress.computed = Math.min(progress.computed, same);
    if (isTensor(value)) this.#value = tensors[0]!;
  }

  reset(): void {
    this.#vacate(this.#initial);
  }

  /** Whether an op that failed in a lazy graph left it without values. */
  get hasFailed(): boolean {
    const [held, progress] = [this.#held, this.#progress];
    const isComputed = (tensor?: tf.Tensor) => tensor && !isPending(tensor) && !hasFailed(tensor);
    while (isComputed(held[progress.computed])) progress.computed++;
    return held.slice(progress.computed).some(hasFailed);
  }

  park(): void {
    this.#vacate(this.#parked ?? toHost(this.#value));
  }

  /** A copy that the caller's scope owns. */
  snapshot(): StateValue {
    return this.#parked === undefined ? mapValue(this.#value, alias<tf.Tensor>) : toDevice(this.#parked);
  }

  /** Puts the state back to its default for a while. Returns the function that ends that. */
  setAside(): () => void {
    const saved = [this.#parked, this.#value, this.#held] as const;
    const progress = { ...this.#progress };
    this.#held = [];
    this.reset();
    return () => {
      this.#held.forEach(letGoAfterScope);
      [this.#parked, this.#value, this.#held] = saved;
      Object.assign(this.#progress, progress);
    };
  }

  /** Takes on the combination of the values that several processes reached. */
  merge(values: readonly StateValue[]): void {
    const { reduction } = this;
    if (reduction === 'cat') {
      this.value = (values as tf.Tensor[][]).flat();
      return;
    }
    const { numbers, tensors } = COMBINE[reduction === 'mean' ? 'sum' : reduction];
    const merged = (values as Single[]).reduce((a, b) =>
      typeof a === 'number' && typeof b === 'number' ? numbers(a, b) : tensors(a, b),
    );
    if (reduction !== 'mean') this.value = merged;
    else this.value = typeof merged === 'number' ? merged / values.length : tf.div(merged, values.length);
  }

  #vacate(parked: Parked): void {
    this.#held.splice(0).forEach(letGo);
    Object.assign(this.#progress, { unchanged: 0, computed: 0 });
    this.#value = 0;
    this.#parked = parked;
  }
}
