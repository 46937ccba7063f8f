// Depthwise convolution with one filter for each channel. Channels come last, so every step is along whole vectors.
#include "sums.h"
#include "windows.h"

namespace fulgur {
namespace {

// One pixel's channels, and the filter's for them.
struct Tap {
  const float *pixel, *filter;
};

// Several vectors at a time, since each sum has to wait for its last term.
void sumTaps(const Tap* taps, const Tap* end, float* result, Index channels) {
  constexpr int kVectors = 4;
  Index first = 0;
  for (; first + kVectors * kLanes <= channels; first += kVectors * kLanes) {
    Vec sums[kVectors] = {};
    for (const Tap* tap = taps; tap < end; tap++) {
#pragma GCC unroll 4
      for (int vector = 0; vector < kVectors; vector++) {
        const WholeLanes at{first + vector * kLanes};
        sums[vector] = multiplyAdd(at(tap->pixel), at(tap->filter), sums[vector]);
      }
    }
#pragma GCC unroll 4
    for (int vector = 0; vector < kVectors; vector++) store(result + first + vector * kLanes, sums[vector]);
  }
  forLanes(channels - first, [=](auto at) {
    Vec sum{};
    for (const Tap* tap = taps; tap < end; tap++)
      sum = multiplyAdd(at(tap->pixel + first), at(tap->filter + first), sum);
    at.set(result + first, sum);
  });
}

Windows windowsOf(const Call& call, const Shape& images, const Shape& filter) {
  require(images.size() == 4 && filter.size() == 4 && filter[2] == images[3] && filter[3] == 1);
  return Windows::of(call, images, filter[0], filter[1]);
}

// The shape that follows the windows' three options.
Shape shapeIn(const Call& call) {
  const auto options = call.options<7>();
  return Shape(options.begin() + 3, options.end());
}

// Calls `body(pixel, cell)` with the offsets of each pixel under a window and of its cell of the filter. `row` counts
// the output's rows through all images.
template <class Body>
void forWindow(const Windows& w, Index row, Index column, const Body& body) {
  const Index image = row / w.down.output, step = row % w.down.output;
  for (Index y = w.down.begin(step); y < w.down.end(step); y++) {
    const Index pixels = (image * w.down.input + y) * w.across.input;
    const Index cells = (y - w.down.start(step)) * w.across.window - w.across.start(column);
    for (Index x = w.across.begin(column); x < w.across.end(column); x++) {
      body((pixels + x) * w.channels, (cells + x) * w.channels);
    }
  }
}

// Inputs: x, the filter.
void depthwise(Call& call) {
  const Input x = call.input(), filter = call.input();
  const Windows w = windowsOf(call, x.shape, filter.shape);
  float* y = call.output(w.outputShape(w.channels));
  if (call.onlyShapes()) return;
  forRanges(w.batch * w.down.output, w.across.output * w.size() / 4, [&](Index begin, Index end) {
    std::vector<Tap> taps(w.down.window * w.across.window);
    for (Index row = begin; row < end; row++) {
      for (Index column = 0; column < w.across.output; column++) {
        Tap* next = taps.data();
        forWindow(w, row, column, [&](Index pixel, Index cell) { *next++ = {x.data + pixel, filter.data + cell}; });
        sumTaps(taps.data(), next, y + (row * w.across.output + column) * w.channels, w.channels);
      }
    }
  });
}

// For each position along an axis of the input, the steps whose windows cover it.
std::vector<std::vector<Index>> stepsCovering(const Walk& walk) {
  std::vector<std::vector<Index>> steps(walk.input);
  for (Index step = 0; step < walk.output; step++) {
    for (Index position = walk.begin(step); position < walk.end(step); position++) steps[position].push_back(step);
  }
  return steps;
}

// Inputs: dy, the filter. Further options: the input's shape.
void depthwiseByInput(Call& call) {
  const Input dy = call.input(), filter = call.input();
  const Shape shape = shapeIn(call);
  const Windows w = windowsOf(call, shape, filter.shape);
  require(dy.shape == w.outputShape(w.channels));
  float* dx = call.output(shape);
  if (call.onlyShapes()) return;
  const auto down = stepsCovering(w.down), across = stepsCovering(w.across);
  forRanges(w.batch * w.down.input, w.across.input * w.size() / 4, [&](Index begin, Index end) {
    std::vector<Tap> taps(w.down.window * w.across.window);
    for (Index row = begin; row < end; row++) {
      const Index image = row / w.down.input, y = row % w.down.input;
      for (Index x = 0; x < w.across.input; x++) {
        Tap* next = taps.data();
        for (const Index step : down[y]) {
          const float* pixels = dy.data + (image * w.down.output + step) * w.across.output * w.channels;
          const Index cells = (y - w.down.start(step)) * w.across.window + x;
          for (const Index column : across[x]) {
            *next++ = {pixels + column * w.channels, filter.data + (cells - w.across.start(column)) * w.channels};
          }
        }
        sumTaps(taps.data(), next, dx + (row * w.across.input + x) * w.channels, w.channels);
      }
    }
  });
}

// Inputs: x, dy. Further options: the filter's shape.
void depthwiseByFilter(Call& call) {
  const Input x = call.input(), dy = call.input();
  const Shape shape = shapeIn(call);
  const Windows w = windowsOf(call, x.shape, shape);
  require(dy.shape == w.outputShape(w.channels));
  float* dFilter = call.output(shape);
  if (call.onlyShapes()) return;
  sumRows(w.count(), w.size(), dFilter, [&](Index window, float* sums) {
    const float* upstream = dy.data + window * w.channels;
    forWindow(w, window / w.across.output, window % w.across.output, [&](Index pixel, Index cell) {
      const float* values = x.data + pixel;
      float* sum = sums + cell;
      forLanes(w.channels, [=](auto at) { at.set(sum, multiplyAdd(at(values), at(upstream), at(sum))); });
    });
  });
}

const Registered<depthwise> depthwiseKernel("Depthwise");
const Registered<depthwiseByInput> depthwiseByInputKernel("DepthwiseByInput");
const Registered<depthwiseByFilter> depthwiseByFilterKernel("DepthwiseByFilter");

}  // namespace
}  // namespace fulgur
