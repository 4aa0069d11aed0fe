#include "enclave/server.hpp"

namespace teems {

Server::Server(Platform& platform, EnclaveWorkers& workers, const Config& config)
    : platform(platform), workers(workers), config(config) {}

Server::~Server() {
  if (block != nullptr) platform.release(block, plan.arena_bytes);
}

Status Server::start() {
  block = platform.allocate(plan.arena_bytes);
  if (block == nullptr) return Status::no_memory;
  memory = lay_out(schedule.emplace(plan, block), channels);

  for (size_t thread = 0; thread < params.threads; thread++) {
    suites.push_back(platform.make_suite(config));
    if (!suites.back()) return Status::platform_failed;
  }
  workers.set_threads(params.threads);
  machine = {static_cast<oblivious::Simd>(config.simd), &workers, memory.scratch};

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
