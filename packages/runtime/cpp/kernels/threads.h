// Shares one op's work among threads. Results never depend on how many there are, or on which does what.
#pragma once

#include "vector.h"

namespace fulgur {

// The caller and its helpers: TF_NUM_INTRAOP_THREADS, or else the CPUs that the process may use.
int threadCount();

void runTasks(Index count, const void* context, void (*run)(const void* context, Index task));

// Runs `task(0)` to `task(count - 1)`. Inside another task, they run on its thread.
template <class Task>
void forTasks(Index count, const Task& task) {
  runTasks(count, &task, [](const void* context, Index index) { (*static_cast<const Task*>(context))(index); });
}

// Handing over a task costs about as much as one pass over this many values.
constexpr Index kTaskCost = 16384;

// Calls `body(begin, end)` on ranges that cover `count` items. `cost` is one item's, in values passed over.
template <class Body>
void forRanges(Index count, Index cost, const Body& body) {
  if (count == 0) return;
  const Index tasks = std::clamp<Index>(count * cost / kTaskCost, 1, std::min<Index>(count, 8 * threadCount()));
  forTasks(tasks, [&](Index task) { body(count * task / tasks, count * (task + 1) / tasks); });
}

template <class Body>
void forEach(Index count, Index cost, const Body& body) {
  forRanges(count, cost, [&](Index begin, Index end) {
    for (Index item = begin; item < end; item++) body(item);
  });
}

}  // namespace fulgur
