// The public API of `fulgur/models`.
export * from '@fulgur/models';
