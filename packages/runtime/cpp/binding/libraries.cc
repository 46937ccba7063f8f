#include "libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <mutex>

#include "value.h"

namespace fulgur {
namespace {

std::mutex opening;

std::shared_ptr<void> allocateScratch(std::size_t bytes) {
  const std::shared_ptr<Allocation> allocation = allocate(bytes);
  return {allocation, allocation->data};
}

}  // namespace

void openTensorFlow(const std::string& path, const Environment& environment) {
  const std::lock_guard<std::mutex> lock(opening);
  if (tf::runtime().context) return;
  for (const auto& [name, value] : environment) {
    const char* present = std::getenv(name.c_str());
    if (!present || value != present) setenv(name.c_str(), value.c_str(), 1);
  }
  tf::open(path);
}

const Library& openKernels(const std::string& path) {
  const std::lock_guard<std::mutex> lock(opening);
  void* opened = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = opened ? dlsym(opened, "fulgurLibrary") : nullptr;
  if (!entry) throw std::runtime_error(dlerror());
  Library& library = *reinterpret_cast<decltype(&fulgurLibrary)>(entry)();
  if (!library.allocate) library.allocate = allocateScratch;
  return library;
}

}  // namespace fulgur
