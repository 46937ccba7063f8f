// What the classification metrics share: their options, and counting outcomes into bins on the device.
import { checkOptions, checkValue, FulgurError, rules, tf, type Rule, type Rules } from '@fulgur/runtime';
import { checkTensor, shapeMismatch, showShape } from '../functional/arguments.js';
import { flatten, int, multiclassPairs, thresholdedPairs, type LabelPairs } from './classification-inputs.js';
import { Metric } from './metric.js';

export type ClassificationTask = 'binary' | 'multiclass' | 'multilabel';

export interface ClassificationOptions<Task extends ClassificationTask = ClassificationTask> {
  /** Default: 'multiclass'. */
  task?: Task;
  /** For 'multiclass'. Default: the size of the last axis of the scores. */
  numClasses?: number;
  /** For 'multilabel'. Default: the size of the last axis. */
  numLabels?: number;
  /** For 'binary' and 'multilabel': the probability above which a prediction is positive. Default: 0.5. */
  threshold?: number;
  /** A target that is left out. */
  ignoreIndex?: number;
}

/** The limit on classes or labels that are counted one by one. */
export const MOST_CLASSES = 2 ** 24;

export const countUpTo = (least: number, most: number): Rule =>
  rules.numeric(
    `an integer from ${least} to the limit of ${most.toLocaleString('en-US')}`,
    (count) => Number.isInteger(count) && count >= least && count <= most,
  );

export const CLASSIFICATION_RULES: Rules<ClassificationOptions> = {
  task: rules.oneOf('binary', 'multiclass', 'multilabel'),
  numClasses: countUpTo(2, 2 ** 31),
  numLabels: countUpTo(1, MOST_CLASSES),
  threshold: rules.fraction,
  ignoreIndex: rules.numeric('a 32-bit integer', (value) => Number.isInteger(value) && Math.abs(value) < 2 ** 31),
};

type Options = ClassificationOptions & { topK?: number };

const TASKS_OF_OPTION: [keyof Options, ClassificationTask[]][] = [
  ['numClasses', ['multiclass']],
  ['topK', ['multiclass']],
  ['numLabels', ['multilabel']],
  ['threshold', ['binary', 'multilabel']],
];

/** Which of `size` bins each sample falls in. With several rows of `codes`, it falls in one bin for each. */
export interface Bins {
  readonly codes: tf.Tensor;
  readonly size: number;
}

/** Counts are int32 on the device, so a new block of them begins before one could overflow. */
const BLOCK_CAPACITY = 2 ** 30;
const DTYPES: tf.DataType[] = ['float32', 'int32', 'bool'];

export abstract class ClassificationMetric<Value> extends Metric<Value> {
  readonly task: ClassificationTask;
  readonly #options: Options;
  /** Blocks of counts, to be added up. The last bin of each counts invalid labels. */
  declare private blocks: tf.Tensor[];
  /** How many samples the last block has counted. */
  declare private filled: number;

  constructor(options: Options, known: Rules<Options> | Rules<ClassificationOptions>) {
    super();
    const owner = new.target.name;
    checkOptions<ClassificationOptions>(owner, options, known);
    this.task = options.task ?? 'multiclass';
    this.#options = { ...options };
    for (const [name, tasks] of TASKS_OF_OPTION) {
      if (options[name] !== undefined) checkValue(owner, `with ${name}, task`, this.task, rules.oneOf(...tasks));
    }
    const { topK = 1, numClasses = Infinity } = options;
    checkValue(
      owner,
      'topK',
      topK,
      rules.numeric(`at most numClasses, ${numClasses}`, (k) => k <= numClasses),
    );
    this.addState('blocks', { default: [], distReduceFx: 'cat' });
    this.addState('filled', { default: 0, distReduceFx: 'max' });
  }

  /** `preds` are logits, probabilities or labels; `target` holds labels. Classes lie along the last axis. */
  update(preds: tf.Tensor, target: tf.Tensor): void {
    const owner = this.constructor.name;
    checkTensor(owner, 'preds', preds, DTYPES);
    checkTensor(owner, 'target', target, DTYPES);
    if (preds.size === 0 && target.size === 0) return;
    const { threshold = 0.5, ignoreIndex } = this.#options;
    const isMulticlass = this.task === 'multiclass';
    const pairs = isMulticlass
      ? multiclassPairs(owner, preds, target, this.#options)
      : thresholdedPairs(owner, preds, target, threshold);
    const { codes, size } = isMulticlass ? this.multiclassBins(pairs) : this.#binsPerLabel(pairs, target.shape);
    const divert = (from: tf.Tensor, where: tf.Tensor, bin: number) =>
      tf.maximum(from, tf.mul(tf.cast(where, 'int32'), int(bin)));
    let bins = divert(codes, pairs.invalid, size);
    // bincount drops what lies beyond its last bin.
    if (ignoreIndex !== undefined) bins = divert(bins, tf.equal(flatten(target), int(ignoreIndex)), size + 1);
    const noWeights = tf.tensor1d([], 'int32');
    this.#add(tf.bincount(flatten(bins) as tf.Tensor1D, noWeights, size + 1), bins.size, preds.shape);
  }

  protected abstract multiclassBins(pairs: LabelPairs): Bins;

  /** The number of bins that `multiclassBins` gives for so many classes. */
  protected abstract multiclassBinCount(classes: number): number;

  /** Reads the counts. Binary and multilabel tasks have four for each label: TN, FP, FN and TP. */
  protected readCounts(): number[] {
    const { numClasses = 0, numLabels = this.task === 'binary' ? 1 : 0 } = this.#options;
    const sizeIfEmpty = this.task === 'multiclass' ? this.multiclassBinCount(numClasses) : 4 * numLabels;
    const counts = new Array<number>(this.blocks[0]?.size ?? sizeIfEmpty + 1).fill(0);
    for (const block of this.blocks) block.dataSync().forEach((count, bin) => (counts[bin]! += count));
    if (counts.pop() === 0) return counts;
    const expected =
      this.task === 'multiclass'
        ? 'whole numbers from 0 to below the number of classes. Give class indices as the target, not one-hot rows, ' +
          "and set task: 'binary' or 'multilabel' for scores that are shaped like the target"
        : '0 or 1';
    throw new FulgurError(
      'INVALID_LABEL',
      `${this.constructor.name} was given labels that are not ${expected}. To leave a target out, set ignoreIndex.`,
    );
  }

  /** The number of classes, for a metric that cannot do without it. */
  protected classesOf({ classes }: LabelPairs, rule = countUpTo(2, MOST_CLASSES)): number {
    const name = classes === undefined ? 'when preds are labels, numClasses' : 'the number of classes';
    checkValue(this.constructor.name, name, classes, rule);
    return classes!;
  }

  #binsPerLabel({ predicted, actual }: LabelPairs, shape: number[]): Bins {
    const cells = tf.add(tf.add(actual, actual), predicted);
    if (this.task === 'binary') return { codes: cells, size: 4 };
    const labels = shape.at(-1)!;
    const { numLabels } = this.#options;
    if (shape.length < 2 || labels !== (numLabels ?? labels)) {
      const problem = `the target must have the shape [batch, ..., ${numLabels ?? 'labels'}], not ${showShape(shape)}.`;
      throw shapeMismatch(this.constructor.name, problem);
    }
    checkValue(this.constructor.name, 'the number of labels', labels, CLASSIFICATION_RULES.numLabels);
    const firstBins = tf.tensor1d(Int32Array.from({ length: labels }, (_, label) => 4 * label));
    return { codes: flatten(tf.add(tf.reshape(cells, [-1, labels]), firstBins)), size: 4 * labels };
  }

  #add(counts: tf.Tensor, samples: number, shape: number[]): void {
    const { blocks } = this;
    const last = blocks.at(-1);
    if (last && last.size !== counts.size) {
      const problem = `preds of shape ${showShape(shape)} have another number of classes than earlier ones. Call reset().`;
      throw shapeMismatch(this.constructor.name, problem);
    }
    if (last && this.filled + samples <= BLOCK_CAPACITY) {
      blocks[blocks.length - 1] = tf.add(last, counts);
      this.filled += samples;
    } else {
      blocks.push(counts);
      this.filled = samples;
    }
  }
}
