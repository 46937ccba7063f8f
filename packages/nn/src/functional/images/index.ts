// The functions for images and other grids. Every name here is public, in `nn.functional`.
export {};
