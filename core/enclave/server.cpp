#include "enclave/server.hpp"

namespace teems {

// The oblivious routines number rows in 32 bits.
constexpr size_t kMaxRows = size_t{1} << 31U;

Server::Server(Platform& platform, EnclaveWorkers& workers, const Config& config)
    : platform(platform), workers(workers), config(config) {}

Server::~Server() {
  if (block != nullptr) platform.release(block, plan.arena_bytes);
}

Status Server::start() {
  if (plan.buffer_rows >= kMaxRows) return Status::no_memory;
  block = platform.allocate(plan.arena_bytes);
  if (block == nullptr) return Status::no_memory;
  Arena arena(block);
  memory = lay_out(plan, arena);

  for (size_t thread = 0; thread < params.threads; thread++) {
    suites.push_back(platform.make_suite(config));
    if (!suites.back()) return Status::platform_failed;
  }
  workers.set_threads(params.threads);
  machine = {static_cast<oblivious::Simd>(config.simd), &workers, memory.scratch};
  if (params.engine == Engine::waksman) {
    waksman = std::make_unique<oblivious::Waksman>(plan.dealt_rows, memory.waksman);
  }

  crypto::Key seed;
  if (!platform.entropy(seed)) return Status::platform_failed;
  mark_secret(seed.data(), seed.size());
  generator = std::make_unique<crypto::Generator>(suite(), seed);
  random().fill(memory.keys->static_secret);
  SecretWord serial;
  random().fill(writable_bytes_of(serial));
  storage_serial = declassify(serial, "a random nonce, written beside what it seals");
  return Status::ok;
}

}  // namespace teems
