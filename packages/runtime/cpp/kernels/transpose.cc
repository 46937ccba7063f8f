// Permutes a tensor's axes.
#include "transpose.h"

#include "call.h"
#include "threads.h"

namespace fulgur {
namespace {

constexpr Index kSide = 8;

// Each half of a register holds a 4 × 4 block, so only shuffles within halves are needed.
inline void transposeSquare(const float* from, Index fromStride, float* to, Index toStride) {
  for (Index column = 0; column < kSide; column += 4) {
    const auto rowPair = [&](Index row) {
      const float* upper = from + row * fromStride + column;
      return _mm256_set_m128(_mm_loadu_ps(upper + 4 * fromStride), _mm_loadu_ps(upper));
    };
    const __m256 a = rowPair(0), b = rowPair(1), c = rowPair(2), d = rowPair(3);
    const __m256 abLow = _mm256_unpacklo_ps(a, b), abHigh = _mm256_unpackhi_ps(a, b);
    const __m256 cdLow = _mm256_unpacklo_ps(c, d), cdHigh = _mm256_unpackhi_ps(c, d);
    _mm256_storeu_ps(to + column * toStride, _mm256_shuffle_ps(abLow, cdLow, 0x44));
    _mm256_storeu_ps(to + (column + 1) * toStride, _mm256_shuffle_ps(abLow, cdLow, 0xee));
    _mm256_storeu_ps(to + (column + 2) * toStride, _mm256_shuffle_ps(abHigh, cdHigh, 0x44));
    _mm256_storeu_ps(to + (column + 3) * toStride, _mm256_shuffle_ps(abHigh, cdHigh, 0xee));
  }
}

struct Axis {
  Index length, fromStride, toStride;
};

// The result's axes, without those of length 1, and with neighbours that stay together merged.
std::vector<Axis> mergedAxes(const Shape& shape, const std::vector<Index>& order) {
  std::vector<Axis> axes;
  Index toStride = sizeOf(shape);
  for (const Index source : order) {
    const Index length = shape[source], fromStride = sizeOf(Shape(shape.begin() + source + 1, shape.end()));
    toStride /= length;
    if (length == 1) continue;
    if (!axes.empty() && axes.back().fromStride == length * fromStride) {
      axes.back() = {axes.back().length * length, fromStride, toStride};
    } else {
      axes.push_back({length, fromStride, toStride});
    }
  }
  return axes;
}

// Options: the permutation.
void transpose(Call& call) {
  const Input x = call.input();
  const auto& order = call.allOptions();
  require(Index(order.size()) == x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); axis++) {
    require(std::count(order.begin(), order.end(), axis) == 1);
    shape.push_back(x.shape.at(order[axis]));
  }
  float* y = call.output(shape);
  if (call.onlyShapes()) return;
  std::vector<Axis> outer = mergedAxes(x.shape, order);
  if (outer.size() < 2) return copyFloats(x.data, y, x.size);

  // Each task moves a band of the plane that these two axes span.
  const Axis last = outer.back();
  outer.pop_back();
  const bool keepsRows = last.fromStride == 1;
  const auto place =
      keepsRows ? outer.end() - 1 : std::find_if(outer.begin(), outer.end(), [](Axis a) { return a.fromStride == 1; });
  const Axis across = *place;
  outer.erase(place);
  constexpr Index kBand = 32;
  const Index bands = divideUp(across.length, kBand), planes = x.size / (across.length * last.length);
  forEach(planes * bands, kBand * last.length, [&](Index task) {
    const Index first = task % bands * kBand, count = std::min(kBand, across.length - first);
    const float* from = x.data + first * across.fromStride;
    float* to = y + first * across.toStride;
    Index plane = task / bands;
    for (auto axis = outer.rbegin(); axis != outer.rend(); plane /= axis->length, ++axis) {
      from += plane % axis->length * axis->fromStride;
      to += plane % axis->length * axis->toStride;
    }
    if (!keepsRows) return transposeMatrix(from, last.fromStride, to, across.toStride, last.length, count);
    for (Index row = 0; row < count; row++) {
      copyFloats(from + row * across.fromStride, to + row * across.toStride, last.length);
    }
  });
}

const Registered<transpose> transposeKernel("Transpose");

}  // namespace

void transposeMatrix(const float* from, Index fromStride, float* to, Index toStride, Index rows, Index columns) {
  const Index wholeRows = rows - rows % kSide, wholeColumns = columns - columns % kSide;
  for (Index row = 0; row < wholeRows; row += kSide) {
    for (Index column = 0; column < wholeColumns; column += kSide) {
      transposeSquare(from + row * fromStride + column, fromStride, to + column * toStride + row, toStride);
    }
  }
  for (Index row = wholeColumns < columns ? 0 : wholeRows; row < rows; row++) {
    for (Index column = row < wholeRows ? wholeColumns : 0; column < columns; column++) {
      to[column * toStride + row] = from[row * fromStride + column];
    }
  }
}

}  // namespace fulgur
