import { join } from 'node:path';
import type { RunStatus } from '@fulgur/core';
import { checkValue, messageOf, rules, warnOnce, type Rules, type tf } from '@fulgur/runtime';
import { FILE_LOGGER_RULES, FileLogger, optionsOf, type FileLoggerOptions } from '../file-logger.js';
import { flattenHyperparams, type Hyperparams } from '../hyperparams.js';
import { EventFiles, type LoggedEvent } from './event-files.js';
import { histogramValue, type LogHistogramOptions } from './histogram.js';
import { imageValue, type LogImageOptions } from './image.js';
import { encodeSummary, sessionEndValue, sessionStartValue, textValue, type SummaryValue } from './messages.js';

/** The options of {@link TensorBoardLogger}. */
export interface TensorBoardLoggerOptions extends FileLoggerOptions {
  /** A folder inside the version's folder to log in. */
  subDir?: string;
  /** Whether hyperparameters logged without metrics come with an `hp_metric` of -1, as in Lightning. Default true. */
  defaultHpMetric?: boolean;
  /** How many events are buffered before they are written. Default 1000. */
  maxQueue?: number;
  /** How many seconds an event is buffered at most. Default 5. */
  flushSecs?: number;
}

const RULES: Rules<TensorBoardLoggerOptions> = {
  ...FILE_LOGGER_RULES,
  subDir: rules.string,
  defaultHpMetric: rules.boolean,
  maxQueue: rules.integerFrom(1),
  flushSecs: rules.numeric('a number of seconds from 0 to 86400', (value) => value >= 0 && value <= 86_400),
};

const HP_METRIC = 'hp_metric';

function warnOfRounding(tag: string): void {
  warnOnce(
    'INTEGER_ROUNDED',
    `TensorBoard's scalars are float32, which rounds the whole numbers above 2^24 of '${tag}'. CSVLogger keeps them.`,
  );
}

/** Writes event files in `saveDir/name/version_N`. View them with `tensorboard --logdir saveDir`. */
export class TensorBoardLogger extends FileLogger<LoggedEvent, EventFiles> {
  readonly #options: TensorBoardLoggerOptions;
  #timer: NodeJS.Timeout | undefined;
  #inSession = false;

  constructor(options?: TensorBoardLoggerOptions);
  constructor(saveDir: string, options?: Omit<TensorBoardLoggerOptions, 'saveDir'>);
  constructor(first?: string | TensorBoardLoggerOptions, second?: TensorBoardLoggerOptions) {
    const options = optionsOf('TensorBoardLogger', RULES, first, second);
    super(options);
    this.#options = { ...options };
  }

  override get logDir(): string {
    return join(super.logDir, this.#options.subDir ?? '');
  }

  /** Writes `hparams.yaml` and fills the HParams tab. `metrics` are logged with them, at `step`. */
  override logHyperparams(hyperparams: Hyperparams, metrics?: Readonly<Record<string, number>>, step = 0): void {
    if (!this.enabled) return;
    super.logHyperparams(hyperparams);
    if (metrics) this.logMetrics(metrics, step);
    const flat = flattenHyperparams(hyperparams);
    if (flat.length === 0) return;
    this.#add(sessionStartValue(flat), 0);
    this.#inSession = true;
    this.save();
    // At step 0, the placeholder would take the place of any real values.
    if (!metrics && this.#options.defaultHpMetric !== false && !this.writer.has(this.prefixed(HP_METRIC))) {
      this.logMetrics({ [HP_METRIC]: -1 }, step);
    }
  }

  /** Logs the distribution of `values`, which are read at once. NaN and infinite ones are left out. */
  logHistogram(
    tag: string,
    values: tf.Tensor | ArrayLike<number>,
    step: number,
    options: LogHistogramOptions = {},
  ): void {
    this.#log('logHistogram', tag, step, (name) => histogramValue(name, values, options));
  }

  /** Logs an image, or a batch as a grid, which is read at once. Floats run from 0 to 1 and integers from 0 to 255. */
  logImage(tag: string, image: tf.Tensor, step: number, options: LogImageOptions = {}): void {
    this.#log('logImage', tag, step, (name) => imageValue(name, image, options));
  }

  /** Logs text, which TensorBoard renders as Markdown. */
  logText(tag: string, text: string, step: number): void {
    checkValue('logText', 'the text', text, rules.string);
    this.#log('logText', tag, step, (name) => textValue(name, text));
  }

  override save(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    super.save();
  }

  override finalize(status: RunStatus): void {
    if (this.#inSession) this.#add(sessionEndValue(status), 0);
    this.#inSession = false;
    super.finalize(status);
  }

  protected addMetrics(metrics: readonly [string, number][], step: number): void {
    for (const [tag, simpleValue] of metrics) {
      if (Number.isSafeInteger(simpleValue) && Math.fround(simpleValue) !== simpleValue) warnOfRounding(tag);
      this.#add({ tag, simpleValue }, step);
    }
  }

  protected openWriter(logDir: string): EventFiles {
    return new EventFiles(logDir);
  }

  #log(method: string, tag: string, step: number, valueOf: (tag: string) => SummaryValue): void {
    if (!this.enabled) return;
    checkValue(method, 'the tag', tag, rules.string);
    this.checkStep(method, step);
    this.#add(valueOf(this.prefixed(tag)), step);
  }

  #add(value: SummaryValue, step: number): void {
    const { maxQueue = 1000, flushSecs = 5 } = this.#options;
    if (this.enqueue({ tag: value.tag, step, payload: encodeSummary(value, step) }) >= maxQueue) this.save();
    else this.#timer ??= setTimeout(() => this.#saveInBackground(), flushSecs * 1000).unref();
  }

  #saveInBackground(): void {
    try {
      this.save();
    } catch (error) {
      // The events stay buffered, so the next save that has a caller fails too.
      warnOnce('LOG_WRITE_FAILED', messageOf(error));
    }
  }
}
