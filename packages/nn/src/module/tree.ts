// Walks from a module to everything it holds, adopting the layers on the way.
import {
  adoptLayer,
  buildIfShapeKnown,
  isLayer,
  isVariable,
  layerFields,
  layerMode,
  ownVariables,
  watchStrayLayers,
  type tf,
} from '@fulgur/runtime';
import { membersIn, type Holder, type Member, type Named } from './fields.js';
import { liveModules, modulesMade, stateOf } from './registry.js';

export interface Tree {
  /** Modules and layers, parents first, starting with the root. */
  holders: Named<Holder>[];
  variables: Named<tf.Variable>[];
}

export const joinPath = (path: string, name: string): string => (path && name ? `${path}.${name}` : path || name);

export const modeOf = (holder: Holder): boolean => (isLayer(holder) ? layerMode(holder) : stateOf(holder).training);

function fieldsOf(holder: Holder): Named<unknown>[] {
  if (isLayer(holder)) return [...ownVariables(holder), ...layerFields(holder)];
  const { wrapped } = stateOf(holder);
  return wrapped ? [['', wrapped], ...Object.entries(holder)] : Object.entries(holder);
}

/** What a module or layer holds directly. */
export function membersOf(holder: Holder): Named<Member>[] {
  const members = membersIn(fieldsOf(holder));
  const parent = isLayer(holder) ? holder : undefined;
  for (const [, member] of members) if (isLayer(member)) adoptLayer(member, parent, modeOf(holder));
  return members;
}

/** Everything under `root`, once each, named by the first path to it. `build` builds the layers that know their shape. */
export function treeOf(root: Holder, { build = true } = {}): Tree {
  const tree: Tree = { holders: [], variables: [] };
  const seen = new Set<Member>([root]);
  const visit = (path: string, holder: Holder): void => {
    tree.holders.push([path, holder]);
    for (const [name, member] of membersOf(holder)) {
      if (seen.has(member)) continue;
      seen.add(member);
      if (isVariable(member)) {
        tree.variables.push([joinPath(path, name), member]);
        continue;
      }
      // A layer inside another is that one's to build.
      if (build && isLayer(member) && !isLayer(holder)) buildIfShapeKnown(member);
      visit(joinPath(path, name), member);
    }
  };
  visit('', root);
  return tree;
}

/** Every variable under every path to it, so a tied one several times. */
export function everyNameOf(holder: Holder, path = '', above: readonly Holder[] = []): Named<tf.Variable>[] {
  const open: Member[] = [...above, holder];
  return membersOf(holder).flatMap(([name, member]): Named<tf.Variable>[] => {
    if (isVariable(member)) return [[joinPath(path, name), member]];
    return open.includes(member) ? [] : everyNameOf(member, joinPath(path, name), [...above, holder]);
  });
}

/** The variables that exist so far, with nothing built to find them. */
export const builtVariables = (root: Holder): tf.Variable[] =>
  treeOf(root, { build: false }).variables.map(([, variable]) => variable);

/** The tree of every live module that no older one holds. Nothing is built, which would draw random numbers. */
export function liveTrees(): Tree[] {
  const trees: Tree[] = [];
  const covered = new Set<Holder>();
  for (const module of liveModules()) {
    if (covered.has(module)) continue;
    const tree = treeOf(module, { build: false });
    for (const [, holder] of tree.holders) covered.add(holder);
    trees.push(tree);
  }
  return trees;
}

// A forward pass may come before any method of its module has run.
const searchedFor = new WeakMap<tf.layers.Layer, number>();
watchStrayLayers((layer) => {
  if (searchedFor.get(layer) === modulesMade()) return;
  searchedFor.set(layer, modulesMade());
  liveTrees();
});
