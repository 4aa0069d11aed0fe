#include "audit/simulated.hpp"

#include <algorithm>
#include <csignal>
#include <fstream>
#include <iterator>
#include <set>
#include <string>

#include "audit/jobs.hpp"
#include "enclave/wire.hpp"

extern "C" const char __executable_start;  // NOLINT(*-reserved-identifier): the linker's name.

namespace teems::audit {
namespace {

const char* chosen_runtime = nullptr;
Buffer chosen_image;

void redirect(size_t offset, void (*mark)(const void*, size_t)) {
  std::array<uint8_t, 12> jump{0x48, 0xB8, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xE0};  // Through rax.
  store(&jump[2], reinterpret_cast<uint64_t>(mark));
  require(offset + jump.size() <= chosen_image.size(), "a mark lies outside the image");
  store(&chosen_image[offset], jump);
}

// The simulator does not say where it put an enclave, whose code alone belongs to no file.
std::set<uint64_t> anonymous_code() {
  std::set<uint64_t> starts;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" r-xp ") != std::string::npos && line.find_first_of("/[") == std::string::npos) {
      starts.insert(std::stoull(line, nullptr, 16));
    }
  }
  return starts;
}

}  // namespace

void choose_simulated(const char* runtime, const char* image, size_t mark_secret_at,
                      size_t mark_public_at) {
  std::ifstream file(image, std::ios::binary);
  chosen_image.assign(std::istreambuf_iterator<char>(file), {});
  chosen_runtime = runtime;
  redirect(mark_secret_at, mark_secret);
  redirect(mark_public_at, mark_public);
  tell("driver_start", reinterpret_cast<uint64_t>(&__executable_start));
}

std::unique_ptr<platform::Backend> load_simulated(size_t threads) {
  if (chosen_runtime == nullptr) return nullptr;
  const std::set<uint64_t> before = anonymous_code();
  // Intel's runtime takes over the signal that the stepper needs.
  struct sigaction on_step {};
  sigaction(SIGTRAP, nullptr, &on_step);
  auto backend = platform::load_sgx(chosen_runtime, chosen_image, threads);
  sigaction(SIGTRAP, &on_step, nullptr);
  for (const uint64_t start : anonymous_code()) {
    if (!before.contains(start)) tell("enclave_code", start);
  }
  return backend;
}

}  // namespace teems::audit
