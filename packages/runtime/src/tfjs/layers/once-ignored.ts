// Plain tfjs ignores some options, and so did Fulgur's first release. Weights from there are of a model without them.
import { FulgurError, warnOnce } from '../../base/errors.js';
import { isLayer, isOneOf, type Layer } from './internals.js';

/** Layers by their paths, among other things. */
type Parts = readonly (readonly [path: string, part: unknown])[];

const ignored = new WeakMap<Layer, string[]>();
const ignoredDilation = isOneOf('DepthwiseConv2D', 'Conv2DTranspose', 'Conv3DTranspose');

/** Notes which of the options that the layer was made with, and that change its result, were ignored. */
export function noteOnceIgnored(layer: Layer, added: string[], options: Record<string, unknown>): void {
  // tfjs threw at these two, so no weights were made with them.
  const names = added.filter((name) => name !== 'resetAfter' && name !== 'alpha');
  const rates = [options.dilationRate ?? 1].flat();
  if (ignoredDilation(layer) && rates.some((rate) => rate !== 1)) names.push('dilationRate');
  if (layer.getClassName() === 'LeakyReLU' && options.negativeSlope != null) names.push('negativeSlope');
  ignored.set(layer, names);
}

/** Such as `groups of net.0`. Empty if there are none. */
export const onceIgnoredIn = (parts: Parts): string =>
  parts
    .flatMap(([path, part]) =>
      isLayer(part) ? (ignored.get(part) ?? []).map((name) => `${name} of ${path || part.name}`) : [],
    )
    .join(', ');

const REMEDY = 'Remove those options from the model, and it computes what it did when the weights were saved.';

/** For weights that are known to be from before the options took effect. Their shapes may well fit. */
export function warnOfOnceIgnored(parts: Parts): void {
  const options = onceIgnoredIn(parts);
  if (!options) return;
  warnOnce('LAYER_OPTION_WAS_IGNORED', `When this checkpoint was saved, these had no effect: ${options}. ${REMEDY}`);
}

/** Runs `load`, and adds this cause to its complaint about a shape. */
export function explainingOnceIgnored<T>(partsOf: () => Parts, load: () => T): T {
  try {
    return load();
  } catch (error) {
    const isOfShape =
      error instanceof FulgurError && error.code === 'STATE_DICT_MISMATCH' && /Misshapen/.test(error.message);
    const options = isOfShape && onceIgnoredIn(partsOf());
    if (!options) throw error;
    const cause = `The weights may be from plain tfjs or an earlier Fulgur, which ignored these: ${options}.`;
    throw new FulgurError(error.code, `${error.message}\n${cause} ${REMEDY}`);
  }
}
