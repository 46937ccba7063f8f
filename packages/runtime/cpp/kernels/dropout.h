// The draws of TensorFlow's StatelessRandomUniform: the Philox 4x32-10 generator of Salmon and others (2011), keyed as
// TensorFlow keys it. So a seed drops the same values with either.
#pragma once
#include "call.h"

namespace fulgur {

// A mask that is 0 where a value is dropped and `factor` elsewhere. Any part of it can be drawn alone.
class DropoutMask {
 public:
  // It is drawn in whole groups of this many values.
  static constexpr Index kGroup = 2 * kLanes;

  DropoutMask(const std::int32_t* seeds, float rate, float factor);

  // Draws the groups that hold `count` values from `first` on, and gives the place of that one. `buffer` needs room
  // for two groups more than `count`, or for `count` rounded up to a group if the part begins with one.
  const float* draw(Index first, Index count, float* buffer) const;

 private:
  std::uint32_t words_[4];
  float rate_, factor_;
};

}  // namespace fulgur
