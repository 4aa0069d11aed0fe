#include "platform/engine_loader.hpp"

#include <dlfcn.h>

#include <mutex>
#include <stdexcept>

namespace teems::platform {

const Engine& load_engine(const char* path) {
  static std::mutex registering;
  const std::lock_guard lock(registering);
  void* library =
      dlopen(path, RTLD_NOW | RTLD_LOCAL);  // Never closed: the registry points into it.
  void* entry = library == nullptr ? nullptr : dlsym(library, "teems_engine_entry");
  if (entry == nullptr) throw std::invalid_argument(dlerror());  // NOLINT(concurrency-mt-unsafe)
  const Engine* engine = nullptr;
  const size_t count = reinterpret_cast<EngineEntry>(entry)(mark_secret, mark_public, &engine);
  if (count != 1 || engine->schedule == nullptr) {
    throw std::invalid_argument("it must call register_engine once, with a schedule");
  }
  if (find_engine(engine->number) == nullptr && !register_engine(*engine)) {
    throw std::invalid_argument("this process has loaded too many engines; start a new one");
  }
  return *find_engine(engine->number);
}

}  // namespace teems::platform
