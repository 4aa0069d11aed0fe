// A header, then the durable part of the memory in chunks that each fit a thread's scratch.
#include "enclave/sealed_state.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "enclave/board_layout.hpp"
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

constexpr std::array<char, 16> kLaterMagic{"TEEMS later 1"};

struct LaterEpoch {
  std::array<char, 16> magic;
  uint64_t epoch;
  crypto::Block tag;

  [[nodiscard]] ConstBytes named() const {
    return bytes_of(*this).first(offsetof(LaterEpoch, tag));
  }
};

// A paced fleet stores little else, so it seals only the part of the restart history that is in
// use, as a chunk of its own.
struct Extent {
  size_t history_bytes;
  size_t first;
  size_t end;

  Extent(const Params& params, size_t used_history_bytes, size_t durable_bytes)
      : history_bytes(is_paced(params) ? used_history_bytes : 0),
        first(is_paced(params) ? sizeof(RestartHistory) : 0),
        end(durable_bytes) {}

  [[nodiscard]] size_t sealed_bytes() const {
    const size_t chunks = divide_up(end - first, kChunkBytes) + (first > 0 ? 1 : 0);
    return sizeof(StateHeader) + history_bytes + end - first + chunks * crypto::kTagBytes;
  }

  // Calls visit(number, its plain bytes, its offset in the sealed state) while that returns true.
  template <class Visit>
  bool for_each_chunk(uint8_t* block, const Visit& visit) const {
    uint32_t chunk = 0;
    size_t offset = sizeof(StateHeader);
    const auto next = [&](size_t start, size_t size) {
      return visit(chunk++, Bytes(block + start, size),
                   std::exchange(offset, offset + size + crypto::kTagBytes));
    };
    bool going = first == 0 || next(0, history_bytes);
    for (size_t start = first; going && start < end; start += kChunkBytes) {
      going = next(start, std::min(kChunkBytes, end - start));
    }
    return going;
  }
};

crypto::Digest digest_without_epoch(const Server& server) {
  const uint64_t epoch = std::exchange(server.memory.restarts->epoch, 0);
  const crypto::Digest digest = server.suite().sha256({server.block, server.memory.durable_bytes});
  server.memory.restarts->epoch = epoch;
  return digest;
}

crypto::Key later_key(const Server& server, const crypto::Digest& state) {
  return later_epoch_key(server.suite(), server.memory.keys->static_secret, state);
}

// Takes it off the end of `sealed`.
std::optional<LaterEpoch> take_trailer(const Params& params, ConstBytes& sealed) {
  if (!is_paced(params) || sealed.size() < sizeof(LaterEpoch)) return std::nullopt;
  const auto later = copy_in<LaterEpoch>(sealed.last(sizeof(LaterEpoch)).data());
  if (later.magic != kLaterMagic) return std::nullopt;
  sealed = sealed.first(sealed.size() - sizeof later);
  return later;
}

void count_accounts(Server& server) {
  for (Account& account : server.memory.accounts.first(server.home_clients)) {
    if (account.standing == Standing::enrolled) {
      server.enrolled++;
    } else if (account.standing == Standing::retired) {
      server.retired++;
    } else {
      account.reset(Standing::free);
    }
  }
}

}  // namespace

size_t sealed_state_bytes(const Params& params, size_t durable_bytes) {
  return Extent(params, sizeof(RestartHistory), durable_bytes).sealed_bytes();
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
  const Extent extent(server.params,
                      offsetof(RestartHistory, history) +
                          server.memory.restarts->incarnations * sizeof(Incarnation),
                      server.memory.durable_bytes);
  extent.for_each_chunk(server.block, [&](uint32_t chunk, Bytes plain, size_t offset) {
    server.suite().seal(key, nonce_of(chunk, header.serial), bytes_of(header), plain, scratch,
                        scratch + plain.size());
    std::memcpy(&out[offset], scratch, plain.size() + crypto::kTagBytes);
    return true;
  });
  written = extent.sealed_bytes();
  if (is_paced(server.params)) server.sealed_digest = digest_without_epoch(server);
  return Status::ok;
}

Status seal_later_epoch(Server& server, Bytes out, size_t& written) {
  if (!is_paced(server.params) || out.size() < sizeof(LaterEpoch)) return Status::bad_argument;
  const crypto::Digest digest = digest_without_epoch(server);
  if (!declassify(equal_bytes(digest, server.sealed_digest),
                  "a paced fleet's state changes only with who joins and who takes part")) {
    return Status::ok;
  }
  // The key is this state's alone, and what is named follows from the nonce.
  LaterEpoch later{kLaterMagic, server.epoch(), {}};
  server.suite().seal(later_key(server, digest), nonce_of(0U, later.epoch), later.named(), {},
                      server.memory.thread_scratch[0].frame.data(), later.tag.data());
  copy_out(out.data(), later);
  written = sizeof later;
  return Status::ok;
}

Status restore_state(Server& server, ConstBytes sealed) {
  const std::optional<LaterEpoch> later = take_trailer(server.params, sealed);
  if (sealed.size() < sizeof(StateHeader)) return Status::bad_state;
  const auto header = copy_in<StateHeader>(sealed.data());
  const size_t total =
      header.version == 1 ? server.memory.version_1_bytes : server.memory.durable_bytes;
  const size_t beside_history = Extent(server.params, 0, total).sealed_bytes();
  const Extent extent(server.params,
                      std::min(sealed.size() - beside_history, sizeof(RestartHistory)), total);
  crypto::Key key;
  if (header.magic != kMagic || header.version == 0 || header.version > kStateVersion ||
      sealed.size() != extent.sealed_bytes() || header.server != server.index ||
      header.params != first_of(server.params) || !server.platform.unseal_key(header.key, key)) {
    return Status::bad_state;
  }
  mark_secret(key.data(), key.size());
  uint8_t* scratch = server.memory.thread_scratch[0].frame.data();
  if (!extent.for_each_chunk(server.block, [&](uint32_t chunk, Bytes plain, size_t offset) {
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
      restarts.epoch != header.epoch || restarts.epoch >= kLow48 ||
      (later && later->epoch >= kLow48) ||
      used_spare_banks(server.memory.accounts) > spare_banks(server.params)) {
    return Status::bad_state;
  }
  if (later) {
    if (!server.suite().open(later_key(server, digest_without_epoch(server)),
                             nonce_of(0U, later->epoch), later->named(), {}, scratch,
                             later->tag.data())) {
      return Status::bad_state;
    }
    server.memory.restarts->epoch = later->epoch;
  }
  count_accounts(server);
  server.restored = true;
  return Status::ok;
}

}  // namespace teems
