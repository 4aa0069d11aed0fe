// Finds an SGX runtime only when asked, so that the extension depends on none of Intel's libraries.
#include <dlfcn.h>

#include "platform/backend.hpp"

namespace teems::platform {

std::unique_ptr<Backend> load_sgx(const char* runtime, ConstBytes image, size_t threads) {
  // Local, as simulation and hardware define the same names. Never closed: Intel's runtime leaves
  // signal and fork handlers behind.
  void* library = dlopen(runtime, RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "teems_new_backend");
  if (entry == nullptr) throw SgxFault(dlerror());  // NOLINT(concurrency-mt-unsafe): per thread.
  const auto new_backend = reinterpret_cast<Backend* (*)(ConstBytes, size_t)>(entry);
  return std::unique_ptr<Backend>(new_backend(image, threads));
}

}  // namespace teems::platform
