// The state of an opened enclave, which its own files share. Channels and engines never see it.
#pragma once

#include <optional>
#include <vector>

#include "crypto/generator.hpp"
#include "enclave/channel.hpp"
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
  [[nodiscard]] Context context() {
    return {plan, index, epoch(), machine, random(), gave_up, suites};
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
  std::optional<Schedule> schedule;
  ChannelStates channels;
  std::vector<std::unique_ptr<crypto::Suite>> suites;
  std::unique_ptr<crypto::Generator> generator;
  oblivious::Machine machine{};
  crypto::Identity identity{};

  // Drawn at each start, so that no replay of stored data repeats a nonce.
  uint64_t storage_serial = 0;

  crypto::Digest sealed_digest{};  // On a paced fleet, of the last state but for its epoch.

  Stage stage = Stage::unpinned;
  size_t next_action = 0;  // In the schedule, as is the next.
  size_t step = 0;
  bool gave_up = false;
  const Round* round = nullptr;
  uint32_t round_number = 0;
  Round own_round;  // One that is not in the schedule.
  bool restored = false;
  size_t enrolled = 0;
  size_t retired = 0;
  size_t bundles = 0;
};

}  // namespace teems
