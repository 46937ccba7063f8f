// What clipping by norm needs of each gradient.
#include "op.h"
#include "threads.h"

namespace fulgur {
namespace {

void halfSumOfSquares(Call& call) {
  const Input x = call.input();
  std::vector<float> parts(divideUp(x.size, kTaskCost));
  forEach(parts.size(), kTaskCost, [&](Index part) {
    const float* values = x.data + part * kTaskCost;
    parts[part] =
        sumOver(std::min(kTaskCost, x.size - part * kTaskCost), [=](auto at) { return at(values) * at(values); });
  });
  double total = 0;
  for (const float part : parts) total += part;
  *call.output({}) = total / 2;
}

const Op<halfSumOfSquares> halfSumOfSquaresOp("FulgurHalfSumOfSquares");

}  // namespace
}  // namespace fulgur
