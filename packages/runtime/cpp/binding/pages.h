#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace fulgur {

// Takes the whole pages within a range out of the process's memory. Those of a file come back from it when they are
// next read, and any others as zeros.
inline void dropPages(const void* start, std::size_t bytes) {
  const std::uintptr_t page = sysconf(_SC_PAGESIZE), address = reinterpret_cast<std::uintptr_t>(start);
  const std::uintptr_t first = (address + page - 1) / page * page, end = (address + bytes) / page * page;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_DONTNEED);
}

}  // namespace fulgur
