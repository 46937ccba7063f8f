// A classifier's labels, as transformers' and timm's configs state them.
import { checkValue, isPlainObject, rules, type Rules } from '@fulgur/runtime';
import { isTimm, readConfig, setting, type ModelConfig } from './config.js';

/** What a classifier's head is for. */
export interface LabelOptions {
  /** How many labels there are. If the file's head has another number, the model gets a new one. */
  numLabels?: number;
  /** The labels' names, in a list or by number. It implies `numLabels`. */
  id2label?: readonly string[] | Readonly<Record<number, string>>;
  /** Chooses the loss of a sequence or image classifier. By default the shape of `labels` does. */
  problemType?: (typeof PROBLEM_TYPES)[number];
}

export const PROBLEM_TYPES = ['regression', 'single_label_classification', 'multi_label_classification'] as const;

const isNumbered = (names: unknown): boolean =>
  (Array.isArray(names) || isPlainObject(names)) &&
  Object.keys(names).length > 0 &&
  Object.entries(names).every(([id, name], index) => id === String(index) && typeof name === 'string');

export const LABEL_RULES: Rules<LabelOptions> = {
  numLabels: rules.integerFrom(1),
  id2label: rules.custom('a name for each label from 0 on', isNumbered),
  problemType: rules.oneOf(...PROBLEM_TYPES),
};

const unnamed = (count: number): string[] => Array.from({ length: count }, (_, id) => `LABEL_${id}`);

export function labelsIn(config: ModelConfig): string[] {
  const names = config.id2label ?? config.label_names;
  if (isPlainObject(names) || Array.isArray(names)) return Object.values(names).map(String);
  const count = setting.optional(rules.integerFrom(0));
  const { num_classes, num_labels } = readConfig(config, { num_classes: count, num_labels: count });
  return unnamed(num_classes ?? num_labels ?? (isTimm(config) ? 1000 : 2));
}

export function withLabels(config: ModelConfig, { numLabels, id2label, problemType }: LabelOptions): ModelConfig {
  const typed = problemType ? { ...config, problem_type: problemType } : config;
  if (!id2label && (numLabels === undefined || numLabels === labelsIn(config).length)) return typed;
  const names = id2label ? Object.values<string>(id2label) : unnamed(numLabels!);
  const fits = rules.numeric(`${names.length}, as id2label has`, (count) => count === names.length);
  checkValue('fromPretrained', 'numLabels', numLabels ?? names.length, fits);
  // These were about the old labels.
  const { id2label: _ids, label2id, label_descriptions, num_labels, _num_labels, problem_type, ...rest } = config;
  const stated = isTimm(config)
    ? { num_classes: names.length, label_names: names }
    : { id2label: { ...names }, label2id: Object.fromEntries(names.map((name, id) => [name, id])) };
  return { ...rest, ...stated, ...(problemType && { problem_type: problemType }) };
}
