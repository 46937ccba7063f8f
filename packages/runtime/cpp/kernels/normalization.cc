// Layer norm and RMS norm, over each row, and batch norm in training, over each column. Variances are taken about the
// mean, in a second pass, since a mean of squares cancels where values lie far from zero.
#include <cmath>

#include "sums.h"

namespace fulgur {
namespace {

template <class Lanes>
inline Vec scaled(Lanes at, Vec x, const float* scale) {
  return scale ? x * at(scale) : x;
}

template <class Lanes>
inline Vec shifted(Lanes at, Vec x, const float* offset) {
  return offset ? x + at(offset) : x;
}

// The first option is how many trailing axes are normalized together. The second is 0 for an RMS norm, whose mean is 0.
Shape normalizedShape(const Call& call, const Input& x) {
  const Index axes = call.options<1>()[0];
  require(axes > 0 && axes <= x.rank());
  return Shape(x.shape.end() - axes, x.shape.end());
}

// Inputs: x, scale?, offset?, epsilon. Outputs: y, then each row's mean and inverse deviation.
void layerNorm(Call& call) {
  const Input x = call.input();
  const Index width = sizeOf(normalizedShape(call, x)), rows = x.size / width;
  const float *scale = call.optionalInput(width), *offset = call.optionalInput(width), epsilon = call.scalar();
  const bool centres = call.options<2>()[1];
  float *y = call.output(x.shape), *means = call.output({rows}), *inverses = call.output({rows});
  if (call.onlyShapes()) return;
  forEach(rows, 2 * width, [=, x = x.data](Index row) {
    const float* values = x + row * width;
    const float mean = means[row] = centres ? sumOver(width, [=](auto at) { return at(values); }) / width : 0;
    const float squares = sumOver(width, [=](auto at) { return (at(values) - mean) * (at(values) - mean); });
    const float inverse = inverses[row] = 1 / std::sqrt(squares / width + epsilon);
    forLanes(width, [=](auto at) {
      at.set(y + row * width, shifted(at, scaled(at, (at(values) - mean) * inverse, scale), offset));
    });
  });
}

// Inputs: x, scale?, dy, means, inverse deviations. Outputs: the gradients of x, the scale and the offset.
void layerNormGrad(Call& call) {
  const Input x = call.input();
  const Shape shape = normalizedShape(call, x);
  const Index width = sizeOf(shape), rows = x.size / width;
  const float *scale = call.optionalInput(width), *dy = call.input(x.size);
  const float *means = call.input(rows), *inverses = call.input(rows);
  const bool centres = call.options<2>()[1];
  float *dx = call.output(x.shape), *dScale = call.output(shape), *dOffset = call.output(shape);
  if (call.onlyShapes()) return;
  const Scratch totals(2 * width);
  sumRows(rows, 2 * width, totals, [=, x = x.data](Index row, float* sums) {
    const float *values = x + row * width, *upstream = dy + row * width, mean = means[row], inverse = inverses[row];
    Vec direct{}, throughVariance{};
    forLanes(width, [&](auto at) {
      const Vec product = at.orElse(at(upstream) * ((at(values) - mean) * inverse), 0);
      at.set(sums, at(sums) + product);
      at.set(sums + width, at(sums + width) + at(upstream));
      direct += scaled(at, at(upstream), scale);
      throughVariance += scaled(at, product, scale);
    });
    const float shift = centres ? sumOfLanes(direct) / width : 0, slope = sumOfLanes(throughVariance) / width * inverse;
    forLanes(width, [=](auto at) {
      at.set(dx + row * width, (scaled(at, at(upstream), scale) - shift - (at(values) - mean) * slope) * inverse);
    });
  });
  copyFloats(totals, dScale, width);
  copyFloats(totals + width, dOffset, width);
}

// Inputs: x, scale?, offset?, the moving mean and variance, epsilon, the batch's share in them.
// Outputs: y, the next moving mean and variance, then each column's mean and inverse deviation.
void batchNorm(Call& call) {
  const Input input = call.input();
  const Index width = input[-1], rows = input.size / width;
  const float *x = input.data, *scale = call.optionalInput(width), *offset = call.optionalInput(width);
  const float *movingMean = call.input(width), *movingVariance = call.input(width);
  const float epsilon = call.scalar(), share = call.scalar();
  float *y = call.output(input.shape), *nextMean = call.output({width}), *nextVariance = call.output({width});
  float *means = call.output({width}), *inverses = call.output({width});
  if (call.onlyShapes()) return;

  sumRows(rows, width, means, [=](Index row, float* sums) { addFloats(x + row * width, sums, width); });
  for (Index column = 0; column < width; column++) means[column] /= rows;
  const Scratch squares(width);
  sumRows(rows, width, squares, [=](Index row, float* sums) {
    forLanes(width, [=](auto at) {
      const Vec centred = at(x + row * width) - at(means);
      at.set(sums, multiplyAdd(centred, centred, at(sums)));
    });
  });
  for (Index column = 0; column < width; column++) {
    inverses[column] = 1 / std::sqrt(squares[column] / rows + epsilon);
    const float unbiased = squares[column] / std::max<Index>(rows - 1, 1);
    nextMean[column] = (1 - share) * movingMean[column] + share * means[column];
    nextVariance[column] = (1 - share) * movingVariance[column] + share * unbiased;
  }
  forEach(rows, width, [=](Index row) {
    forLanes(width, [=](auto at) {
      const Vec standardized = (at(x + row * width) - at(means)) * at(inverses);
      at.set(y + row * width, shifted(at, scaled(at, standardized, scale), offset));
    });
  });
}

// Inputs and outputs as for layer norm's gradient.
void batchNormGrad(Call& call) {
  const Input input = call.input();
  const Index width = input[-1], rows = input.size / width;
  const float *x = input.data, *scale = call.optionalInput(width), *dy = call.input(input.size);
  const float *means = call.input(width), *inverses = call.input(width);
  float *dx = call.output(input.shape), *dScale = call.output({width}), *dOffset = call.output({width});
  if (call.onlyShapes()) return;
  const auto standardized = [=](auto at, Index row) { return (at(x + row * width) - at(means)) * at(inverses); };
  const Scratch totals(2 * width);
  sumRows(rows, 2 * width, totals, [=](Index row, float* sums) {
    forLanes(width, [=](auto at) {
      const Vec upstream = at(dy + row * width);
      at.set(sums, multiplyAdd(upstream, standardized(at, row), at(sums)));
      at.set(sums + width, at(sums + width) + upstream);
    });
  });
  copyFloats(totals, dScale, width);
  copyFloats(totals + width, dOffset, width);
  const float perRow = 1.f / rows;
  forEach(rows, 2 * width, [=](Index row) {
    forLanes(width, [=](auto at) {
      const Vec throughStatistics = multiplyAdd(standardized(at, row), at(dScale), at(dOffset)) * perRow;
      at.set(dx + row * width, scaled(at, (at(dy + row * width) - throughStatistics) * at(inverses), scale));
    });
  });
}

const Registered<layerNorm> layerNormKernel("LayerNorm");
const Registered<layerNormGrad> layerNormGradKernel("LayerNormGrad");
const Registered<batchNorm> batchNormKernel("BatchNorm");
const Registered<batchNormGrad> batchNormGradKernel("BatchNormGrad");

}  // namespace
}  // namespace fulgur
