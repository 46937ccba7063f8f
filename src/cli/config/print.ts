// Writes a config as YAML that means the same wherever the file is put.
import { Scalar, stringify } from 'yaml';
import { locateClass } from '../run/class-path.js';
import { version } from '../version.js';
import type { RunConfig } from './check.js';
import { TRAINER_OPTIONS, type RunOption } from './option-help.js';
import { keyIn, Leaf, Spec, type Value } from './values.js';
import { TEXT_TAG } from './yaml.js';

function toYaml(value: Value, key: string): unknown {
  if (value instanceof Leaf)
    return value.isMarkedText ? Object.assign(new Scalar(value.value), { tag: TEXT_TAG }) : value.value;
  if (value instanceof Spec) {
    const initArgs = value.initArgs && toYaml(value.initArgs, keyIn(key, 'initArgs'));
    return { classPath: locateClass(value, key).portablePath, initArgs };
  }
  if (Array.isArray(value)) return value.map((item, index) => toYaml(item, keyIn(key, index)));
  return new Map([...value].map(([name, item]) => [name, toYaml(item, keyIn(key, name))]));
}

/** Every Trainer option is listed, as `null` where it has its default. `settled` replaces the config's own values. */
export function printConfig({ run, trainer }: RunConfig, settled: Partial<Record<RunOption, unknown>> = {}): string {
  const options = Object.keys(TRAINER_OPTIONS).map((name): [string, unknown] => {
    const value = trainer.get(name);
    const fallback = name === 'checkValEveryNEpoch' ? 1 : null;
    return [name, value ? toYaml(value, keyIn('trainer', name)) : fallback];
  });
  const config = new Map([...(toYaml(run, '') as Map<string, unknown>), ...Object.entries(settled)]);
  config.set('trainer', new Map(options));
  return `# fulgur ${version}\n${stringify(config, { compat: 'yaml-1.1', lineWidth: 0, aliasDuplicateObjects: false })}`;
}
