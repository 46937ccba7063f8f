// Every one of these names becomes part of a path in the cache, so none may lead out of its folder.

/** `name` or `owner/name`. Two hyphens are what the cache writes for the slash. */
export const isHubName = (name: string): boolean =>
  /^(\w([\w.-]{0,94}\w)?\/)?\w([\w.-]{0,94}\w)?$/.test(name) && !/--|\.\./.test(name);

export const isCommit = (value: unknown): value is string => typeof value === 'string' && /^[\da-f]{40}$/.test(value);

/** Git's SHA-1 of a small file, or the SHA-256 of a large one. */
export const isFileHash = (value: string): boolean => /^([\da-f]{40}|[\da-f]{64})$/.test(value);

/** Names joined by slashes, which lead only downwards on any system. */
export const isInnerPath = (value: unknown): value is string =>
  typeof value === 'string' && value.split('/').every((part) => !/^[. ]*$|[\\:\p{Cc}]/u.test(part));
