// What clipping by norm and the loss scaler need to know of each gradient.
#include "op.h"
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
  const double total = sumOf(call.input(), [](Vec x) { return x * x; });
  *call.output({}) = total / 2;
}

// NaN unless every value is finite.
void zeroIfFinite(Call& call) {
  const double total = sumOf(call.input(), [](Vec x) { return x - x; });
  *call.output({}) = total;
}

const Op<halfSumOfSquares> halfSumOfSquaresOp("FulgurHalfSumOfSquares");
const Op<zeroIfFinite> zeroIfFiniteOp("FulgurZeroIfFinite");

}  // namespace
}  // namespace fulgur
