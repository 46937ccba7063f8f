// The one way in which anything of tfjs's is changed.

const patched = new WeakMap<object, Set<PropertyKey>>();

/** Two patches of one thing would depend on their order, and hide each other from a reader. */
function claim(target: object, name: PropertyKey): void {
  const names = patched.get(target) ?? new Set();
  if (names.has(name)) throw new Error(`tfjs's ${String(name)} is patched twice.`);
  patched.set(target, names.add(name));
}

/** Replaces a member with one that is handed the original. */
export function patch<Target extends object, Name extends keyof Target>(
  target: Target,
  name: Name,
  replace: (stock: Target[Name]) => Target[Name],
): void {
  claim(target, name);
  target[name] = replace(target[name]);
}

/** Replaces members with ones that have no use for the originals. */
export function replaceMembers<Target extends object>(target: Target, members: Partial<Target>): void {
  for (const name of Object.keys(members)) claim(target, name);
  Object.assign(target, members);
}

export function addAccessor(target: object, name: string, accessor: PropertyDescriptor): void {
  claim(target, name);
  Object.defineProperty(target, name, accessor);
}
