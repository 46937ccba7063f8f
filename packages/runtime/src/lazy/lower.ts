// Turns a trace into a TensorFlow graph.
import { TF_TYPE } from '../native/binding.js';
import { attr } from '../native/ops.js';
import { hasOwnOps } from '../own/ops.js';
import { GraphBuilder } from './graph-builder.js';
import { CAN_RAISE_ALARM, safeRange } from './op-traits.js';
import type { Step, Value } from './program.js';
import { addExactly, discardGrappler } from './same-bits.js';
import { encodeSavedModel } from './saved-model.js';
import { neededCalls, positionsOf, SOURCE, type Trace, type TracedCall } from './trace.js';

export interface LoweredGraph {
  readonly savedModel: Uint8Array;
  /** For the trace's tensors, then its floats and its ints if it has any. */
  readonly feeds: string[];
  /** For the wanted slots. */
  readonly fetches: string[];
  /** A boolean that says that some op was given a value out of range, and that the results are void. */
  readonly alarm: string | undefined;
}

const INT32 = { type: TF_TYPE.int32 };

class Lowering {
  readonly graph = new GraphBuilder();
  readonly feeds: string[] = [];
  /** Per slot, the output that holds it. */
  readonly names: string[];
  alarm: string | undefined;
  /** Own ops use every core themselves. Run side by side, they would only take turns and spoil each other's caches. */
  readonly #isSequential = hasOwnOps();
  #lastNode: string | undefined;

  constructor(trace: Trace) {
    const outside = {
      [SOURCE.tensor]: trace.tensors.map((dataId) => this.#feed(trace.storage.tensorMap.get(dataId).dtype)),
      [SOURCE.float]: this.#scalars(TF_TYPE.float32, trace.floats.length),
      [SOURCE.int]: this.#scalars(TF_TYPE.int32, trace.ints.length),
    } as Record<number, string[] | undefined>;
    this.names = positionsOf(trace).map((position, slot) => outside[trace.sources[slot]!]?.[position] ?? '');
  }

  addCall({ template, operands, results }: TracedCall): void {
    const given = [...template.inputs, ...template.parameters.map(({ value }) => value)];
    const names = new Map<Value, string>(given.map((value, index) => [value, this.names[operands[index]!]!]));
    const nameOf = (value: Value): string => names.get(value) ?? this.graph.constant(value);
    // Ops on one resource keep their order.
    const lastUse = new Map<Value, string>();
    for (const step of template.steps) {
      const resources = step.inputs.filter(({ dtype }) => dtype === TF_TYPE.resource);
      const after = resources.flatMap((resource) => (lastUse.has(resource) ? [`^${lastUse.get(resource)}`] : []));
      if (this.#isSequential && this.#lastNode) after.push(`^${this.#lastNode}`);
      const node = (this.#lastNode = this.#addStep(step, [...step.inputs.map(nameOf), ...new Set(after)]));
      step.outputs.forEach((value, index) => names.set(value, `${node}:${index}`));
      for (const resource of resources) lastUse.set(resource, node);
    }
    results.forEach((slot, index) => {
      if (slot !== undefined) this.names[slot] = nameOf(template.results[index]!);
    });
  }

  #addStep(step: Step, inputs: string[]): string {
    if (!CAN_RAISE_ALARM.has(step.op)) return addExactly(this.graph, step, this.#guarded(step, inputs));
    const node = addExactly(this.graph, { ...step, attrs: [...step.attrs, attr.int('Alarms', 1)] }, inputs);
    this.#alarmIf(`${node}:${step.outputs.length}`);
    return node;
  }

  #alarmIf(condition: string): void {
    this.alarm = this.alarm ? this.graph.add('LogicalOr', [this.alarm, condition], {}) : condition;
  }

  #feed(dtype: number): string {
    const name = this.graph.placeholder(dtype);
    this.feeds.push(name);
    return name;
  }

  #scalars(dtype: number, count: number): string[] {
    if (count === 0) return [];
    const node = this.graph.add('Unpack', [this.#feed(dtype)], { T: { type: dtype }, num: { i: count } });
    return Array.from({ length: count }, (_, index) => `${node}:${index}`);
  }

  /** The binding never frees the inputs of a run that fails. So a bad index is clamped, and raises the alarm. */
  #guarded(step: Step, inputs: string[]): string[] {
    const range = safeRange(step);
    if (!range) return inputs;
    const { graph } = this;
    const given = inputs[range.input]!;
    const raised = graph.add('Maximum', [given, graph.ints(range.least)], { T: INT32 });
    const clamped = graph.add('Minimum', [raised, graph.ints(range.most)], { T: INT32 });
    const changed = graph.add('NotEqual', [clamped, given], { T: INT32 });
    const axes = graph.ints(step.inputs[range.input]!.shape.map((_, axis) => axis));
    this.#alarmIf(graph.add('Any', [changed, axes], {}));
    return inputs.with(range.input, clamped);
  }
}

/** The binding wants each name with its output's number. */
const numbered = (name: string): string => (name.includes(':') ? name : `${name}:0`);

export function lower(trace: Trace, wanted: readonly number[]): LoweredGraph {
  const lowering = new Lowering(trace);
  for (const call of neededCalls(trace, wanted)) lowering.addCall(call);
  const { graph, feeds, names, alarm } = lowering;
  discardGrappler(graph);
  return {
    savedModel: encodeSavedModel(graph.nodes, [...graph.functions.values()]),
    feeds: feeds.map(numbered),
    fetches: wanted.map((slot) => numbered(names[slot]!)),
    alarm: alarm && numbered(alarm),
  };
}
