// Sums over many items, shared among threads.
#pragma once
#include "call.h"
#include "threads.h"

namespace fulgur {

// Adds up `parts` arrays that lie `stride` apart.
inline void addParts(const float* from, Index parts, Index stride, float* to, Index width) {
  forRanges(width, parts, [=](Index begin, Index end) {
    copyFloats(from + begin, to + begin, end - begin);
    for (Index part = 1; part < parts; part++) addFloats(from + part * stride + begin, to + begin, end - begin);
  });
}

// `addRow(row, sums)` adds a row's share to `width` sums. Rows are grouped by the sizes alone, which fixes the
// rounding.
template <class AddRow>
void sumRows(Index rows, Index width, float* totals, const AddRow& addRow) {
  constexpr Index kMostParts = 256, kFewestRows = 16;
  const Index parts = std::clamp<Index>(std::min(rows * width / kTaskCost, rows / kFewestRows), 1, kMostParts);
  const auto sumPart = [&](Index part, float* sums) {
    fillFloats(sums, width, 0);
    for (Index row = rows * part / parts, end = rows * (part + 1) / parts; row < end; row++) addRow(row, sums);
  };
  if (parts == 1) return sumPart(0, totals);
  // Threads must not write to one cache line, nor to the pair that is fetched together.
  const Index stride = roundUp(width, 32) + 32;
  const Scratch partial(parts * stride);
  forTasks(parts, [&](Index part) { sumPart(part, partial + part * stride); });
  addParts(partial, parts, stride, totals, width);
}

}  // namespace fulgur
