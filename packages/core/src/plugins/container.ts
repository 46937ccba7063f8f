// Builds the one inversify container of a Trainer or Fabric, and resolves names to services.
import 'reflect-metadata';
import { checkValue, FulgurError, rules, type Rule } from '@fulgur/runtime';
import { Container, ContainerModule, type ServiceIdentifier } from 'inversify';
import { Callback } from '../callback.js';
import { CheckpointIO } from '../checkpoint/io/checkpoint-io.js';
import { Logger } from '../logging/logger.js';
import { Accelerator, checkAvailable } from './accelerator.js';
import { corePlugin } from './core-plugin.js';
import { NameIndex } from './name-index.js';
import { Precision } from './precision.js';
import {
  pluginFailure,
  REGISTRATION,
  Tokens,
  type HostSettings,
  type NamedServices,
  type ServiceKind,
  type Services,
} from './registry.js';
import { Strategy } from './strategy.js';

/** An entry of the `plugins` option: a service to use, or a module of bindings. */
export type Plugin = Precision | CheckpointIO | Strategy | Accelerator | ContainerModule;

export interface ServiceChoices {
  accelerator?: string | Accelerator;
  precision?: string | number | Precision;
  strategy?: string | Strategy;
  checkpointIO?: string | CheckpointIO;
  plugins?: Plugin | readonly Plugin[];
  syncBatchnorm?: boolean;
}

// A plugin may have been built with its own copy of inversify, so `instanceof` would refuse it.
const isContainerModule = (value: unknown): value is ContainerModule =>
  typeof value === 'object' && value !== null && 'load' in value && 'id' in value;

const PLUGIN = rules.either(
  rules.custom('a plugin from definePlugin or a ContainerModule', isContainerModule),
  ...[Precision, CheckpointIO, Strategy, Accelerator].map(rules.instanceOf),
);
const nameOr = (type: abstract new () => unknown): Rule => rules.either(rules.string, rules.instanceOf(type));

export const SERVICE_RULES = {
  accelerator: nameOr(Accelerator),
  precision: rules.either(nameOr(Precision), rules.integerFrom(1)),
  strategy: nameOr(Strategy),
  checkpointIO: nameOr(CheckpointIO),
  plugins: rules.custom(`one or an array of: ${PLUGIN.expected}`, (value) =>
    [value].flat().every((item) => PLUGIN.accepts(item)),
  ),
  devices: rules.either(rules.integerFrom(1), rules.oneOf('auto')),
  numNodes: rules.integerFrom(1),
};

const BASE_CLASSES = {
  accelerator: Accelerator,
  precision: Precision,
  strategy: Strategy,
  checkpointIO: CheckpointIO,
  logger: Logger,
  callback: Callback,
};

function checkSameDevice(precision: Precision, { device }: Accelerator): void {
  if (precision.device === undefined || precision.device === device) return;
  throw new FulgurError(
    'CONFLICTING_OPTIONS',
    `${precision.constructor.name} is for the device '${precision.device}', but the accelerator is '${device}'. Leave out its device.`,
  );
}

/** The services of one Trainer or Fabric. */
export class ServiceContainer implements NamedServices {
  readonly accelerator: Accelerator;
  readonly precision: Precision;
  readonly strategy: Strategy;

  readonly #container = new Container({ defaultScope: 'Singleton' });
  readonly #names: NameIndex;
  readonly #plugins: readonly Plugin[];

  constructor(choices: ServiceChoices, settings: HostSettings, builtIns: readonly ContainerModule[]) {
    const container = this.#container;
    this.#plugins = [choices.plugins ?? []].flat();
    container.bind(Tokens.Settings).toConstantValue(settings);
    container.bind(Tokens.NamedServices).toConstantValue(this);
    container.load(corePlugin, ...builtIns, ...new Set(this.#plugins.filter(isContainerModule)));
    this.#names = new NameIndex(container.getAll(REGISTRATION));

    const precision = typeof choices.precision === 'number' ? String(choices.precision) : choices.precision;
    this.#choose('accelerator', Tokens.Accelerator, choices.accelerator, 'auto');
    this.#choose('precision', Tokens.Precision, precision, '32-true');
    this.#choose('strategy', Tokens.Strategy, choices.strategy, 'auto');
    const choseIO = this.#choose('checkpointIO', Tokens.CheckpointIO, choices.checkpointIO, 'file');

    this.accelerator = this.#chosen('accelerator', Tokens.Accelerator);
    this.precision = this.#chosen('precision', Tokens.Precision);
    this.strategy = this.#chosen('strategy', Tokens.Strategy);
    const checkpointIO = choseIO ? this.#chosen('checkpointIO', Tokens.CheckpointIO) : undefined;
    // The strategy goes first, as it can say better what it needs of the accelerator.
    const chosen = { accelerator: this.accelerator, precision: this.precision, checkpointIO };
    this.strategy.configure({ ...settings, ...chosen, syncBatchnorm: choices.syncBatchnorm });
    checkAvailable(this.accelerator);
    checkSameDevice(this.precision, this.accelerator);
    container.rebind(Tokens.CheckpointIO).toConstantValue(this.strategy.checkpointIO);
  }

  /** The callbacks that plugins add to every run. */
  pluginCallbacks(): Callback[] {
    return this.#build('callback', 'a callback that a plugin binds', () => this.#container.getAll(Tokens.Callback));
  }

  has(kind: ServiceKind, name: string): boolean {
    return this.#names.has(kind, name);
  }

  named<Kind extends ServiceKind>(kind: Kind, name: string): Services[Kind] {
    const { token, plugin } = this.#names.find(kind, name);
    return this.#build(kind, `the ${kind} '${name}' of the plugin '${plugin}'`, () => [this.#container.get(token)])[0]!;
  }

  #chosen<Kind extends ServiceKind>(kind: Kind, token: ServiceIdentifier<Services[Kind]>): Services[Kind] {
    return this.#build(kind, `the ${kind} that a plugin binds`, () => [this.#container.get(token)])[0]!;
  }

  /** Runs plugins' factories. inversify's errors do not say whose binding is at fault, nor does it check types. */
  #build<Kind extends ServiceKind>(kind: Kind, what: string, resolve: () => unknown[]): Services[Kind][] {
    let services: unknown[];
    try {
      services = resolve();
    } catch (error) {
      throw error instanceof FulgurError ? error : pluginFailure(`Cannot build ${what}`, error);
    }
    for (const service of services) checkValue('plugins', what, service, rules.instanceOf(BASE_CLASSES[kind]));
    return services as Services[Kind][];
  }

  /** Binds `token` to the service that the options choose. Returns false if that is just core's default. */
  #choose<Kind extends ServiceKind>(
    kind: Kind,
    token: ServiceIdentifier<Services[Kind]>,
    option: string | Services[Kind] | undefined,
    defaultName: string,
  ): boolean {
    const instances = this.#plugins.filter((plugin) => plugin instanceof BASE_CLASSES[kind]) as Services[Kind][];
    const [choice, rival] = option === undefined || option === 'auto' ? instances : [option, ...instances];
    if (choice !== undefined && rival !== undefined) {
      const label = (given: string | object): string =>
        typeof given === 'string' ? `'${given}'` : given.constructor.name;
      throw new FulgurError(
        'CONFLICTING_OPTIONS',
        `The ${kind} is given twice, as ${label(choice)} and as ${label(rival)}. Keep one.`,
      );
    }
    // A plain ContainerModule replaces the default by binding the token itself.
    if (choice === undefined && this.#container.isBound(token)) return true;
    const chosen = choice ?? defaultName;
    this.#container
      .rebind<unknown>(token)
      .toDynamicValue(() => (typeof chosen === 'string' ? this.named(kind, chosen) : chosen));
    return choice !== undefined || (this.has(kind, defaultName) && this.#names.find(kind, defaultName).replace);
  }
}
