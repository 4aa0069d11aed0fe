// The state of an opened enclave, which the steps of the protocol share.
#pragma once

#include <vector>

#include "crypto/generator.hpp"
#include "enclave/memory.hpp"
#include "enclave/platform.hpp"
#include "enclave/round.hpp"

namespace teems {

struct Server {
  Server(Platform& platform, EnclaveWorkers& workers, const Config& config);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  // Takes all the memory that the server will ever use, and draws its keys.
  Status start();

  [[nodiscard]] uint64_t epoch() const { return memory.restarts->epoch; }
  [[nodiscard]] crypto::Suite& suite(size_t thread = 0) const { return *suites[thread]; }
  [[nodiscard]] oblivious::Random& random() const { return *generator; }
  [[nodiscard]] uint32_t id_of(size_t local) const {
    return static_cast<uint32_t>(local * params.servers + index);
  }
  [[nodiscard]] uint8_t* row(size_t buffer, size_t number) const {
    return memory.rows[buffer].data() + number * params.msg_size;
  }
  [[nodiscard]] oblivious::Rows rows(size_t buffer, size_t count) const {
    return {row(buffer, 0), count, params.msg_size};
  }

  Platform& platform;
  EnclaveWorkers& workers;
  const Config config;
  const Params& params = config.params;
  const Plan plan = make_plan(params);
  const size_t index = config.server;
  const size_t home_clients = clients_on(params, index);

  uint8_t* block = nullptr;
  Memory memory{};
  std::vector<std::unique_ptr<crypto::Suite>> suites;
  std::unique_ptr<crypto::Generator> generator;
  std::unique_ptr<oblivious::Waksman> waksman;
  oblivious::Machine machine{};
  crypto::Identity identity{};

  // Drawn at each start, so that no replay of stored data repeats a nonce.
  uint64_t storage_serial = 0;

  Stage stage = Stage::unpinned;
  Round round{};
  bool restored = false;
  size_t enrolled = 0;
  size_t bundles = 0;
  size_t mail_buffer = 0;  // Which of the row buffers holds the mailboxes.
};

}  // namespace teems
