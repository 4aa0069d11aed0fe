// Untrusted: a loaded enclave, with the threads that help in it.
#pragma once

#include <memory>
#include <stdexcept>

#include "enclave/ecalls.hpp"
#include "platform/helper_threads.hpp"

namespace teems::platform {

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Ecalls& ecalls() = 0;
  [[nodiscard]] virtual const HelperThreads& helper_threads() const = 0;
};

// The trusted code as a plain part of this process, protected from no one.
std::unique_ptr<Backend> load_native(size_t threads);

// The same, with every key and draw following from the seed, so that the audit can repeat a run.
std::unique_ptr<Backend> load_insecure_seeded(size_t threads, uint64_t seed);

// Intel's runtime could not load or enter an enclave. Thrown across libraries, so not hidden.
class [[gnu::visibility("default")]] SgxFault : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A signed enclave, through the runtime library for its mode. It and its ECALLs throw SgxFault.
std::unique_ptr<Backend> load_sgx(const char* runtime, ConstBytes image, size_t threads);

// One sentence for a user.
const char* describe(Status status);

}  // namespace teems::platform
