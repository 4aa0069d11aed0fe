#include "platform/native.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "enclave/enclave.hpp"
#include "enclave/wire.hpp"
#include "platform/backend.hpp"

namespace teems::platform {
namespace {

class SeededPlatform final : public NativePlatform {
 public:
  SeededPlatform(HelperCalls* helper_calls, uint64_t seed)
      : NativePlatform(helper_calls), draws_(seed) {}

  bool entropy(Bytes out) override {
    for (uint8_t& byte : out) byte = static_cast<uint8_t>(draws_());
    return true;
  }

 private:
  std::mt19937_64 draws_;
};

template <class PlatformType>
class NativeBackend final : public Backend {
 public:
  explicit NativeBackend(size_t threads, auto... settings)
      : helper_threads_(threads, [this] { enclave_.help(); }),
        platform_(&helper_threads_, settings...) {}

  Ecalls& ecalls() override { return enclave_; }
  [[nodiscard]] const HelperThreads& helper_threads() const override { return helper_threads_; }

 private:
  // Helpers are only inside during an ECALL, so the enclave may be the first to go.
  HelperThreads helper_threads_;
  PlatformType platform_;
  Enclave enclave_{platform_};
};

}  // namespace

bool NativePlatform::entropy(Bytes out) { return getentropy(out.data(), out.size()) == 0; }

std::unique_ptr<crypto::Suite> NativePlatform::make_suite(const Config& config) {
  return crypto::make_suite(static_cast<crypto::Provider>(config.provider), config.cpu_features);
}

uint8_t* NativePlatform::allocate(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<uint8_t*>(memory);
}

void NativePlatform::release(uint8_t* memory, size_t bytes) { munmap(memory, bytes); }

bool NativePlatform::seal_key(const crypto::Key& key, SealedKey& sealed) {
  store(sealed.data(), key);
  return true;
}

bool NativePlatform::unseal_key(const SealedKey& sealed, crypto::Key& key) {
  key = load<crypto::Key>(sealed.data());
  return true;
}

Status NativePlatform::report(const crypto::Key& /*public_key*/, ConstBytes /*target*/,
                              Bytes /*out*/, size_t& written) {
  written = 0;
  return Status::ok;
}

void NativePlatform::rouse_helpers(size_t tasks) {
  if (helper_calls_ != nullptr) helper_calls_->rouse_helpers(tasks);
}

void NativePlatform::await_helpers() {
  if (helper_calls_ != nullptr) helper_calls_->await_helpers();
}

std::unique_ptr<Backend> load_native(size_t threads) {
  return std::make_unique<NativeBackend<NativePlatform>>(threads);
}

std::unique_ptr<Backend> load_insecure_seeded(size_t threads, uint64_t seed) {
  return std::make_unique<NativeBackend<SeededPlatform>>(threads, seed);
}

}  // namespace teems::platform
