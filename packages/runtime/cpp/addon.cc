// What Node sees of the library. Its ops register themselves with TensorFlow as it loads.
#include <cstddef>

#include "threads.h"

// From node_api.h, which not every Node is installed with. Each handle is an opaque pointer.
extern "C" {
int napi_create_function(void* env, const char* name, size_t length, void* (*body)(void* env, void* call), void* data,
                         void** function);
int napi_get_cb_info(void* env, void* call, size_t* count, void** arguments, void** self, void** data);
int napi_call_function(void* env, void* self, void* function, size_t count, void* const* arguments, void** result);
int napi_set_named_property(void* env, void* object, const char* name, void* value);
}

namespace {

// Calls its argument. An exception stays pending, and Node throws it on return.
void* asWorker(void* env, void* call) {
  size_t count = 1;
  void *function = nullptr, *self = nullptr, *result = nullptr;
  napi_get_cb_info(env, call, &count, &function, &self, nullptr);
  const fulgur::WorkerMode mode;
  napi_call_function(env, self, function, 0, nullptr, &result);
  return result;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void* napi_register_module_v1(void* env, void* exports) {
  void* function = nullptr;
  napi_create_function(env, "", 0, asWorker, nullptr, &function);
  napi_set_named_property(env, exports, "asWorker", function);
  return exports;
}
