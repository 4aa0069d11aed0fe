// The versions of teems.edl. A fleet keeps the enclave that made it, so a host must go on running
// every released one: calls and numbers are only ever added, and old layouts are translated here.
#pragma once

#include "enclave/ecalls.hpp"

namespace teems::sgx {

// What teems_interface returns. Version 1 lacks that call, and 2 lacks the calls on many links.
inline constexpr uint32_t kInterfaceVersion = 3;

template <class Enum>
constexpr bool are_numbered_in_order(std::initializer_list<Enum> values) {
  uint32_t next = 0;
  for (const Enum value : values) {
    if (static_cast<uint32_t>(value) != next++) return false;
  }
  return true;
}

static_assert(are_numbered_in_order(
    {Status::ok, Status::busy, Status::out_of_order, Status::bad_argument, Status::no_memory,
     Status::platform_failed, Status::bad_state, Status::wrong_manifest, Status::bad_parcels,
     Status::bad_frame, Status::bad_handshake, Status::link_closed, Status::bad_peer_frame,
     Status::states_differ, Status::aborted, Status::bad_round}));
static_assert(are_numbered_in_order({Stage::unopened, Stage::unpinned, Stage::linking,
                                     Stage::ingest, Stage::closed, Stage::storing, Stage::release,
                                     Stage::aborted}));
static_assert(are_numbered_in_order({Sealable::state, Sealable::parcels, Sealable::fold,
                                     Sealable::later_epoch, Sealable::member, Sealable::eviction,
                                     Sealable::posts, Sealable::cells, Sealable::restored_cells,
                                     Sealable::tally}));
static_assert(Stage::hello == Stage{16} && Stage::commit == Stage{26});

static_assert(sizeof(Slice) == 32);

struct ConfigV1 {
  std::array<uint32_t, 17> numbers;
  crypto::Key door_key;
};
static_assert(sizeof(ConfigV1) == 100);

struct ProgressV1 {
  uint64_t epoch;
  Stage stage;
  uint32_t bundles;
  uint32_t enrolled;
  uint32_t awaited;
  uint32_t first_awaited;
  uint32_t unsent;
  uint32_t link_first;
  uint32_t link_clients;
};
static_assert(sizeof(ProgressV1) == 40);

inline ConfigV1 to_v1(const Config& config) {
  const Params& params = config.params;
  return {{1, params.clients, params.servers, params.threads, params.msg_size, params.token_out,
           params.token_in, params.id_out, params.id_in, params.token_cycle, params.engine,
           params.backlog, config.server, config.simd, config.provider, config.cpu_features,
           config.open_door},
          config.door_key};
}

inline Progress from_v1(const ProgressV1& old) {
  Progress progress{};
  progress.epoch = old.epoch;
  // Each round had a stage of its own, and steps were not counted.
  progress.stage =
      old.stage > Stage::hello && old.stage < Stage::commit ? Stage::exchange : old.stage;
  progress.round = old.stage >= Stage::hello ? static_cast<uint32_t>(old.stage) : 0;
  progress.bundles = old.bundles;
  progress.enrolled = old.enrolled;
  progress.awaited = old.awaited;
  progress.first_awaited = old.first_awaited;
  progress.unsent = old.unsent;
  progress.link_first = old.link_first;
  progress.link_clients = old.link_clients;
  return progress;
}

}  // namespace teems::sgx
