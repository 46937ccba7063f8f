// Dropout in one pass, with the draws of TensorFlow's StatelessRandomUniform: the Philox 4x32-10 generator of Salmon
// and others (2011), keyed as TensorFlow keys it. So a seed drops the same values with either.
#include "call.h"
#include "threads.h"

namespace fulgur {
namespace {

// A 32-bit word in each 64-bit lane, which leaves room for its products. The upper halves mean nothing.
using Words = std::uint64_t __attribute__((vector_size(sizeof(Vec))));
using Wide = decltype(FULGUR_WIDE(set1_epi32)(0));
using Block = std::array<Words, 4>;
constexpr int kBlocks = kLanes / 2;
constexpr std::uint64_t kLowHalf = 0xffffffff;

inline Words times(Words a, int factor) {
  return Words(FULGUR_WIDE(mul_epu32)(Wide(a), FULGUR_WIDE(set1_epi32)(factor)));
}

inline Block philox(Block c, std::uint32_t key0, std::uint32_t key1) {
#pragma GCC unroll 10
  for (int round = 0; round < 10; round++, key0 += 0x9e3779b9, key1 += 0xbb67ae85) {
    const Words first = times(c[0], 0xd2511f53), second = times(c[2], 0xcd9e8d57);
    c = {second >> 32 ^ c[1] ^ key0, second, first >> 32 ^ c[3] ^ key1, first};
  }
  return c;
}

// In [0, 1), from a word's low 23 bits.
inline Vec uniform(Wide bits) { return Vec((Ints(bits) & 0x7fffff) | 0x3f800000) - 1; }

// Inputs: x, the rate, the factor for kept values, two seeds. Outputs: y, and the mask that it is x times.
void dropout(Call& call) {
  const Input x = call.input();
  const float rate = call.scalar(), factor = call.scalar();
  const std::int32_t* seeds = call.intInput(2);
  float *y = call.output(x.shape), *mask = call.output(x.shape);
  if (call.onlyShapes()) return;
  const auto everywhere = [](std::int64_t word) { return Words{} + std::uint64_t(word); };
  const Block mixed =
      philox({everywhere(seeds[0]), everywhere(seeds[0] >> 31), everywhere(seeds[1]), everywhere(seeds[1] >> 31)},
             0x3ec8f720, 0x02461e29);
  // Interleaving takes the even lanes' blocks first, so those get the earlier counters.
  Words order;
  for (int lane = 0; lane < kBlocks; lane++) order[lane] = lane / 2 + lane % 2 * kBlocks / 2;

  forRanges(divideUp(x.size, 2 * kLanes), 8 * kLanes, [=, size = x.size, x = x.data](Index begin, Index end) {
    const auto drop = [=](Index first, Vec draws) {
      const Vec kept = draws >= rate ? splat(factor) : Vec{};
      forLanes(std::clamp<Index>(size - first, 0, kLanes), [=](auto at) {
        at.set(mask + first, kept);
        at.set(y + first, at(x + first) * kept);
      });
    };
    for (Index group = begin; group < end; group++) {
      const Words counter = order + std::uint64_t(group * kBlocks);
      const Block words = philox({counter, counter >> 32, mixed[2], mixed[3]}, mixed[0][0], mixed[1][0]);
      const Wide front = Wide((words[0] & kLowHalf) | words[1] << 32),
                 back = Wide((words[2] & kLowHalf) | words[3] << 32);
      drop(2 * group * kLanes, uniform(FULGUR_WIDE(unpacklo_epi64)(front, back)));
      drop((2 * group + 1) * kLanes, uniform(FULGUR_WIDE(unpackhi_epi64)(front, back)));
    }
  });
}

const Registered<dropout> dropoutKernel("Dropout");

}  // namespace
}  // namespace fulgur
