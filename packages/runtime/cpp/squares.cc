// What clipping by norm needs of each gradient.
#include "op.h"
#include "threads.h"

namespace fulgur {
namespace {

// In sixteen running sums whatever the vector's width, so that ranks on different processors clip alike.
float sumOfSquares(const float* values, Index count) {
  constexpr int kVectors = 16 / kLanes;
  Vec sums[kVectors] = {};
  forLanes(count, [&](auto at) { sums[at.first / kLanes % kVectors] += at(values) * at(values); });
  return sumOfLanes(kVectors == 1 ? sums[0] : sums[0] + sums[kVectors - 1]);
}

void halfSumOfSquares(Call& call) {
  const Input x = call.input();
  std::vector<float> parts(divideUp(x.size, kTaskCost));
  forEach(parts.size(), kTaskCost, [&](Index part) {
    parts[part] = sumOfSquares(x.data + part * kTaskCost, std::min(kTaskCost, x.size - part * kTaskCost));
  });
  double total = 0;
  for (const float part : parts) total += part;
  *call.output({}) = total / 2;
}

const Op<halfSumOfSquares> halfSumOfSquaresOp("FulgurHalfSumOfSquares");

}  // namespace
}  // namespace fulgur
