// The layers for sequences. Every name here is public, in `nn`.
export {};
