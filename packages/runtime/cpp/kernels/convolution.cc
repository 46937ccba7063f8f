// A 2-D convolution and its two gradients, each as a matrix product over the images' windows.
#include <optional>

#include "product.h"
#include "threads.h"
#include "transpose.h"
#include "windows.h"

namespace fulgur {
namespace {

// A matrix with one row per window. Only padding makes it copy the images.
class WindowMatrix {
 public:
  WindowMatrix(const float* images, const Windows& w) : data_(images), starts_(w.count()), within_(w.size()) {
    Index height = w.down.input, rowLength = w.inputRow();
    if (w.down.isPadded() || w.across.isPadded()) {
      height = w.down.span();
      rowLength = w.across.span() * w.channels;
      pad(images, w, height, rowLength);
    }
    Index* start = starts_.data();
    for (Index image = 0; image < w.batch; image++) {
      for (Index y = 0; y < w.down.output; y++) {
        const Index first = (image * height + y * w.down.stride) * rowLength, step = w.across.stride * w.channels;
        for (Index x = 0, count = w.across.output; x < count; x++) *start++ = first + x * step;
      }
    }
    const Index run = w.across.window * w.channels;
    for (Index y = 0; y < w.down.window; y++) {
      for (Index x = 0; x < run; x++) within_[y * run + x] = y * rowLength + x;
    }
  }

  Matrix matrix() const { return {data_, {0, starts_.data()}, {0, within_.data()}}; }

 private:
  void pad(const float* images, const Windows& w, Index height, Index rowLength) {
    float* padded = padded_.emplace(w.batch * height * rowLength);
    const Index left = w.across.before * w.channels, kept = std::min(w.inputRow(), rowLength - left);
    forEach(w.batch * height, rowLength, [&](Index row) {
      const Index image = row / height, y = row % height - w.down.before;
      float* to = padded + row * rowLength;
      if (y < 0 || y >= w.down.input) return fillFloats(to, rowLength, 0);
      fillFloats(to, left, 0);
      copyFloats(images + (image * w.down.input + y) * w.inputRow(), to + left, kept);
      fillFloats(to + left + kept, rowLength - left - kept, 0);
    });
    data_ = padded;
  }

  const float* data_;
  std::optional<Scratch> padded_;
  std::vector<Index> starts_, within_;
};

Windows windowsOf(const Call& call, const Shape& images, const Shape& filter) {
  require(filter.size() == 4 && images.size() == 4 && filter[2] == images[3]);
  return Windows::of(call, images, filter[0], filter[1]);
}

// The four options after the windows' own.
Shape shapeOption(const Call& call) {
  const auto options = call.options<7>();
  const Shape shape(options.begin() + 3, options.end());
  require(*std::min_element(shape.begin(), shape.end()) > 0);
  return shape;
}

void convolve(const float* images, const Windows& w, const float* filter, Index depth, float* result,
              const float* bias = nullptr, bool rectify = false) {
  const WindowMatrix windows(images, w);
  multiply({w.count(), depth, w.size(), windows.matrix(), rowMajor(filter, depth), result, depth, bias, rectify});
}

// Inputs: x, filter, bias?. After the windows' options: whether a ReLU follows.
void conv2d(Call& call) {
  const Input x = call.input(), filter = call.input();
  const Windows w = windowsOf(call, x.shape, filter.shape);
  const Index depth = filter[3];
  const float* bias = call.optionalInput(depth);
  float* y = call.output(w.outputShape(depth));
  if (call.onlyShapes()) return;
  convolve(x.data, w, filter.data, depth, y, bias, call.options<4>()[3]);
}

// Inputs: x, dy. After the windows' options: the filter's shape.
void conv2dByFilter(Call& call) {
  const Input x = call.input(), dy = call.input();
  const Shape shape = shapeOption(call);
  const Windows w = windowsOf(call, x.shape, shape);
  const Index depth = shape[3];
  require(dy.shape == w.outputShape(depth));
  float* dFilter = call.output(shape);
  if (call.onlyShapes()) return;
  const WindowMatrix windows(x.data, w);
  multiply({w.size(), depth, w.count(), windows.matrix().transposed(), rowMajor(dy.data, depth), dFilter, depth});
}

// At stride 1, the input's gradient is a convolution of dy with the filter turned round.
void convolveBack(const float* dy, const Windows& w, const Input& filter, float* dx) {
  const Index places = filter[0] * filter[1], depth = filter[3], perPlace = w.channels * depth;
  const Scratch turned(filter.size);
  forEach(places, perPlace, [&](Index place) {
    const float* from = filter.data + (places - 1 - place) * perPlace;
    transposeMatrix(from, depth, turned + place * perPlace, w.channels, w.channels, depth);
  });
  const auto back = [](Walk walk) {
    return Walk{walk.output, walk.window, 1, walk.window - 1 - walk.before, walk.input};
  };
  convolve(dy, {w.batch, back(w.down), back(w.across), depth}, turned, w.channels, dx);
}

// Adds up, for one row of an image, its share of the gradient of each window that covers it.
void gatherRow(const float* perWindow, const Windows& w, Index y, float* to) {
  fillFloats(to, w.inputRow(), 0);
  for (Index place = 0; place < w.down.window; place++) {
    const Index distance = y + w.down.before - place, step = distance / w.down.stride;
    if (distance < 0 || distance % w.down.stride != 0 || step >= w.down.output) continue;
    const float* from = perWindow + step * w.across.output * w.size() + place * w.across.window * w.channels;
    for (Index x = 0; x < w.across.output; x++, from += w.size()) {
      const Index begin = w.across.begin(x), skipped = begin - w.across.start(x);
      addFloats(from + skipped * w.channels, to + begin * w.channels, (w.across.end(x) - begin) * w.channels);
    }
  }
}

void spreadBack(const float* dy, const Windows& w, const Input& filter, float* dx) {
  constexpr Index kCachedValues = 1 << 18, kFewestWindows = 256;
  const Index depth = filter[3], perImage = w.count() / w.batch, height = w.down.input;
  const Index windowsAtOnce = std::max(kCachedValues / w.size(), kFewestWindows);
  const Index group = std::clamp<Index>(windowsAtOnce / perImage, 1, w.batch);
  const Scratch perWindow(group * perImage * w.size());
  const PackedMatrix packed(rowMajor(filter.data, depth).transposed(), depth, w.size());
  for (Index first = 0; first < w.batch; first += group) {
    const Index images = std::min(group, w.batch - first);
    Product product{images * perImage, w.size(), depth, rowMajor(dy + first * perImage * depth, depth), {},
                    perWindow,         w.size()};
    product.packed = &packed;
    multiply(product);
    forEach(images * height, perImage * w.size() / height, [&](Index row) {
      gatherRow(perWindow + row / height * perImage * w.size(), w, row % height,
                dx + (first * height + row) * w.inputRow());
    });
  }
}

// Spreading holds the gradient of every window of an image. Above this many values it is avoided.
const Index kMostPerImage = shareFact("Conv2DByInput.mostPerImage", 1 << 22);
// Fewer would waste lanes when convolving back.
const Index kFewestChannels = shareFact("Conv2DByInput.fewestChannels", kLanes / 2);

// Inputs: dy, filter. After the windows' options: the input's shape.
void conv2dByInput(Call& call) {
  const Input dy = call.input(), filter = call.input();
  const Shape shape = shapeOption(call);
  const Windows w = windowsOf(call, shape, filter.shape);
  require(dy.shape == w.outputShape(filter[3]));
  float* dx = call.output(shape);
  if (call.onlyShapes()) return;
  // Convolving back also multiplies padding, which is much of a small image.

  const bool isLarge = w.count() / w.batch * w.size() > kMostPerImage;
  const bool isDense = w.down.stride == 1 && w.across.stride == 1 && w.channels >= kFewestChannels &&
                       (isLarge || 4 * w.down.input * w.across.input <= 5 * w.down.output * w.across.output);
  (isDense ? convolveBack : spreadBack)(dy.data, w, filter, dx);
}

const Registered<conv2d> conv2dKernel("Conv2D");
const Registered<conv2dByFilter> byFilterKernel("Conv2DByFilter");
const Registered<conv2dByInput> byInputKernel("Conv2DByInput");

}  // namespace
}  // namespace fulgur
