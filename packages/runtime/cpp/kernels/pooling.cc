// Max pooling. After the windows' options come their height and width.
#include "threads.h"
#include "windows.h"

namespace fulgur {
namespace {

Windows windowsOf(const Call& call, const Input& images) {
  const auto options = call.options<5>();
  return Windows::of(call, images.shape, options[3], options[4]);
}

// Calls `visit` with the offset in an image of each pixel under a window, row by row.
template <class Visit>
inline void forPixels(const Windows& w, Index y, Index x, Visit visit) {
  const Index left = w.across.begin(x), right = w.across.end(x);
  for (Index row = w.down.begin(y), bottom = w.down.end(y); row < bottom; row++) {
    for (Index column = left; column < right; column++) visit((row * w.across.input + column) * w.channels);
  }
}

void maxPool(Call& call) {
  const Input images = call.input();
  const Windows windows = windowsOf(call, images);
  float* pooled = call.output(windows.outputShape(windows.channels));
  if (call.onlyShapes()) return;
  forEach(windows.batch * windows.down.output, windows.across.output * windows.size(), [&](Index row) {
    const Windows w = windows;
    const float* image = images.data + row / w.down.output * w.down.input * w.inputRow();
    const Index y = row % w.down.output;
    for (Index x = 0; x < w.across.output; x++) {
      forLanes(w.channels, [&](auto at) {
        Vec best = splat(-__builtin_inff());
        forPixels(w, y, x, [&](Index pixel) { best = maximum(best, at(image + pixel)); });
        at.set(pooled + (row * w.across.output + x) * w.channels, best);
      });
    }
  });
}

// Inputs: x, y, dy. A window's gradient goes to its first maximum.
void maxPoolGrad(Call& call) {
  const Input images = call.input();
  const Windows windows = windowsOf(call, images);
  const Index pooledSize = windows.count() * windows.channels, imageSize = images.size / windows.batch;
  const float *pooled = call.input(pooledSize), *dy = call.input(pooledSize);
  float* dx = call.output(images.shape);
  if (call.onlyShapes()) return;
  forEach(windows.batch, imageSize, [&](Index item) {
    const Windows w = windows;
    const float* image = images.data + item * imageSize;
    float* dImage = dx + item * imageSize;
    Index window = item * (pooledSize / w.batch), cleared = 0;
    for (Index y = 0; y < w.down.output; y++) {
      // Rows are cleared as they are reached, so that they are still in the cache.
      const Index reached = y + 1 < w.down.output ? w.down.end(y) * w.inputRow() : imageSize;
      fillFloats(dImage + cleared, reached - cleared, 0);
      cleared = reached;
      for (Index x = 0; x < w.across.output; x++, window += w.channels) {
        forLanes(w.channels, [&](auto at) {
          const Vec best = at(pooled + window);
          Vec unspent = at(dy + window);
          forPixels(w, y, x, [&](Index pixel) {
            const Vec value = at(image + pixel);
            const Ints isBest = (value == best) | (value != value);
            at.set(dImage + pixel, at(dImage + pixel) + (isBest ? unspent : Vec{}));
            unspent = isBest ? Vec{} : unspent;
          });
        });
      }
    }
  });
}

const Registered<maxPool> maxPoolKernel("MaxPool");
const Registered<maxPoolGrad> maxPoolGradKernel("MaxPoolGrad");

}  // namespace
}  // namespace fulgur
