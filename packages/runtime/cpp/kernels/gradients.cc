// What clipping by norm and the loss scaler need to know of each gradient.
#include "call.h"
#include "threads.h"

namespace fulgur {
namespace {

// In sixteen running sums whatever the vector's width, so that ranks on different processors clip alike.
template <class Term>
double sumOf(const Input& x, Term term) {
  constexpr int kVectors = 16 / kLanes;
  std::vector<float> parts(divideUp(x.size, kTaskCost));
  forEach(parts.size(), kTaskCost, [&](Index part) {
    const float* values = x.data + part * kTaskCost;
    Vec sums[kVectors] = {};
    forLanes(std::min(kTaskCost, x.size - part * kTaskCost),
             [&](auto at) { sums[at.first / kLanes % kVectors] += term(at(values)); });
    parts[part] = sumOfLanes(kVectors == 1 ? sums[0] : sums[0] + sums[kVectors - 1]);
  });
  double total = 0;
  for (const float part : parts) total += part;
  return total;
}

void halfSumOfSquares(Call& call) {
  const Input x = call.input();
  float* total = call.output({});
  if (call.onlyShapes()) return;
  *total = sumOf(x, [](Vec value) { return value * value; }) / 2;
}

// NaN unless every value is finite.
void zeroIfFinite(Call& call) {
  const Input x = call.input();
  float* total = call.output({});
  if (call.onlyShapes()) return;
  *total = sumOf(x, [](Vec value) { return value - value; });
}

const Registered<halfSumOfSquares> halfSumOfSquaresKernel("HalfSumOfSquares");
const Registered<zeroIfFinite> zeroIfFiniteKernel("ZeroIfFinite");

}  // namespace
}  // namespace fulgur
