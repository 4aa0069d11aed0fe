// A header, then the durable part of the memory in chunks that each fit a thread's scratch.
#include "enclave/sealed_state.hpp"

#include <algorithm>

#include "enclave/server.hpp"

namespace teems {
namespace {

constexpr size_t kChunkBytes = 61440;
constexpr std::array<char, 12> kMagic{"TEEMS state"};
constexpr uint32_t kStateVersion = 2;  // Version 1 lacks the last tables, for which zeros do.

using FirstParams = std::array<uint8_t, kFirstParamsBytes>;

FirstParams first_of(const Params& params) { return load<FirstParams>(bytes_of(params).data()); }

// Every chunk authenticates it.
struct StateHeader {
  std::array<char, 12> magic;
  uint32_t version;
  uint64_t epoch;  // For the host, which must find one that all servers have.
  uint64_t serial;
  uint64_t server;
  FirstParams params;  // The manifest's hash, which is sealed, covers the others too.
  SealedKey key;
};
static_assert(sizeof(StateHeader) == 728);

// Calls visit(number, its plain bytes, its offset in the sealed state) while that returns true.
template <class Visit>
bool for_each_chunk(const Server& server, size_t total, const Visit& visit) {
  for (uint32_t chunk = 0; chunk * kChunkBytes < total; chunk++) {
    const size_t start = chunk * kChunkBytes;
    const Bytes plain{server.block + start, std::min(kChunkBytes, total - start)};
    if (!visit(chunk, plain, sizeof(StateHeader) + start + chunk * crypto::kTagBytes)) return false;
  }
  return true;
}

}  // namespace

size_t sealed_state_bytes(size_t durable_bytes) {
  return sizeof(StateHeader) + durable_bytes +
         divide_up(durable_bytes, kChunkBytes) * crypto::kTagBytes;
}

Status seal_state(Server& server, Bytes out, size_t& written) {
  if (out.size() < server.plan.state_bytes) return Status::bad_argument;
  StateHeader header{kMagic,
                     kStateVersion,
                     server.epoch(),
                     server.storage_serial++,
                     server.index,
                     first_of(server.params),
                     {}};
  // A key of its own, so that what is in memory later opens no earlier state.
  crypto::Key key;
  server.random().fill(key);
  if (!server.platform.seal_key(key, header.key)) return Status::platform_failed;
  declassify(header.key, "the platform has sealed this key");
  copy_out(out.data(), header);
  uint8_t* scratch = server.memory.thread_scratch[0].frame.data();
  for_each_chunk(server, server.memory.durable_bytes,
                 [&](uint32_t chunk, Bytes plain, size_t offset) {
                   server.suite().seal(key, nonce_of(chunk, header.serial), bytes_of(header), plain,
                                       scratch, scratch + plain.size());
                   std::memcpy(&out[offset], scratch, plain.size() + crypto::kTagBytes);
                   return true;
                 });
  written = server.plan.state_bytes;
  return Status::ok;
}

Status restore_state(Server& server, ConstBytes sealed) {
  if (sealed.size() < sizeof(StateHeader)) return Status::bad_state;
  const auto header = copy_in<StateHeader>(sealed.data());
  const size_t total =
      header.version == 1 ? server.memory.version_1_bytes : server.memory.durable_bytes;
  crypto::Key key;
  if (header.magic != kMagic || header.version == 0 || header.version > kStateVersion ||
      sealed.size() != sealed_state_bytes(total) || header.server != server.index ||
      header.params != first_of(server.params) || !server.platform.unseal_key(header.key, key)) {
    return Status::bad_state;
  }
  mark_secret(key.data(), key.size());
  uint8_t* scratch = server.memory.thread_scratch[0].frame.data();
  if (!for_each_chunk(server, total, [&](uint32_t chunk, Bytes plain, size_t offset) {
        std::memcpy(scratch, &sealed[offset], plain.size() + crypto::kTagBytes);
        return server.suite().open(key, nonce_of(chunk, header.serial), bytes_of(header),
                                   {scratch, plain.size()}, plain.data(), scratch + plain.size());
      })) {
    return Status::bad_state;
  }
  declassify({server.block, server.memory.public_bytes},
             "the host saw every start, epoch and enrolment happen");
  declassify(array_bytes(server.memory.parcel_chains), "each parcel shows its step");
  declassify(array_bytes(server.memory.last_positions), "the host saw when each client attached");

  // Native sealing keeps no one out, so even an authentic state is checked before it is an index.
  const RestartHistory& restarts = *server.memory.restarts;
  if (restarts.incarnations == 0 || restarts.incarnations > restarts.history.size() ||
      restarts.epoch != header.epoch || restarts.epoch >= kLow48) {
    return Status::bad_state;
  }
  for (Account& account : server.memory.accounts.first(server.home_clients)) {
    if (account.standing == Standing::enrolled) {
      server.enrolled++;
    } else {
      account = {};
    }
  }
  server.restored = true;
  return Status::ok;
}

}  // namespace teems
