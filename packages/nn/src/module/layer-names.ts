// A key holds a layer's position, not its name. So the names travel beside a state dict's tensors, and tell when
// layers have changed places since.
import { isLayer, isPlainObject, isTensor, type tf } from '@fulgur/runtime';
import type { Holder } from './fields.js';
import { treeOf, type Tree } from './tree.js';

/** The names that the user gave to layers, by path. */
export type LayerNames = Record<string, string>;

const origins = new WeakMap<tf.Tensor, { key: string; names: LayerNames }>();

/** tfjs's own names hold a counter, which differs from build to build. */
function isNamedByUser(layer: tf.layers.Layer): boolean {
  const stem = layer.name.replace(/\d+$/, '');
  return (
    stem === layer.name || !(stem.endsWith(`_${layer.getClassName()}`) || /^(sequential_|model|input)$/.test(stem))
  );
}

export function layerNamesIn({ holders }: Tree): LayerNames {
  return Object.fromEntries(
    holders.flatMap(([path, holder]) => (isLayer(holder) && isNamedByUser(holder) ? [[path, holder.name]] : [])),
  );
}

/** Undefined if the user named none. */
export function layerNamesOf(root: Holder): LayerNames | undefined {
  const names = layerNamesIn(treeOf(root, { build: false }));
  return Object.keys(names).length > 0 ? names : undefined;
}

/** Notes which layers the tensors of `dict` came from. Either may have been read from any file. */
export function noteLayerNames(dict: unknown, names: unknown): void {
  if (!isPlainObject(dict) || !isPlainObject(names)) return;
  for (const [key, value] of Object.entries(dict))
    if (isTensor(value) && !origins.has(value)) origins.set(value, { key, names: names as LayerNames });
}

/** Describes each named layer whose move would give weights to another. A tensor under a new key was put there on purpose. */
export function movedLayers(tree: Tree, loading: readonly (readonly [string, tf.Tensor])[]): string[] {
  const keysBySource = new Map<LayerNames, string[]>();
  for (const [key, value] of loading) {
    const origin = origins.get(value);
    if (origin?.key !== key) continue;
    if (!keysBySource.get(origin.names)?.push(key)) keysBySource.set(origin.names, [key]);
  }
  if (keysBySource.size === 0) return [];
  const present = layerNamesIn(tree);
  return [...keysBySource].flatMap(([saved, keys]) => {
    const isLoaded = (path: string): boolean => keys.some((key) => key.startsWith(`${path}.`));
    const arrivals = new Map(
      Object.entries(present).flatMap(([path, name]) => (saved[path] === name ? [] : [[name, path]])),
    );
    return Object.entries(saved).flatMap(([was, name]) => {
      const now = present[was] === name ? undefined : arrivals.get(name);
      return now !== undefined && (isLoaded(was) || isLoaded(now)) ? `'${name}' (was ${was}, is ${now})` : [];
    });
  });
}
