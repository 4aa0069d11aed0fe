// The ECALLs, as the ABI has them.
#include <atomic>
#include <memory>

#include "api/boundary.hpp"
#include "enclave/wire.hpp"
#include "platform/backend.hpp"
#include "platform/cpu.hpp"

using namespace teems;       // NOLINT(google-build-using-namespace)
using namespace teems::api;  // NOLINT(google-build-using-namespace)

struct teems_enclave {
  std::unique_ptr<platform::Backend> backend;
  std::atomic<uint64_t> calls{0};
};

namespace {

constexpr bool same(Stage stage, uint32_t code) { return static_cast<uint32_t>(stage) == code; }
static_assert(same(Stage::unopened, TEEMS_STAGE_UNOPENED) &&
              same(Stage::unpinned, TEEMS_STAGE_UNPINNED) &&
              same(Stage::linking, TEEMS_STAGE_LINKING) &&
              same(Stage::ingest, TEEMS_STAGE_INGEST) && same(Stage::closed, TEEMS_STAGE_CLOSED) &&
              same(Stage::storing, TEEMS_STAGE_STORING) &&
              same(Stage::release, TEEMS_STAGE_RELEASE) &&
              same(Stage::aborted, TEEMS_STAGE_ABORTED) &&
              same(Stage::hello, TEEMS_STAGE_FIRST_ROUND));
static_assert(sizeof(crypto::Key) == TEEMS_KEY_BYTES);

template <class Call>
teems_status enter(teems_enclave* enclave, const Call& call) {
  return guarded([&] {
    required(enclave, "enclave").calls++;
    return call(enclave->backend->ecalls());
  });
}

Bytes slice_bytes(teems_slice* slices, size_t count) {
  static_assert(sizeof(teems_slice) == sizeof(Slice) &&
                offsetof(teems_slice, link) == offsetof(Slice, link) &&
                offsetof(teems_slice, moved) == offsetof(Slice, moved));
  return array_bytes(buffer(slices, count, "slices"));
}

// For an ECALL that counts bytes. The count is 0 if the call does not get as far as the enclave.
template <class Call>
teems_status enter(teems_enclave* enclave, size_t* count, const char* name, const Call& call) {
  if (count != nullptr) *count = 0;
  return enter(enclave, [&](Ecalls& ecalls) { return call(ecalls, required(count, name)); });
}

teems_status seal(teems_enclave* enclave, Sealable what, uint32_t* cursor, const uint8_t* in,
                  size_t in_bytes, uint8_t* out, size_t out_bytes, size_t* written) {
  return enter(enclave, written, "written", [&](Ecalls& ecalls, size_t& count) {
    return ecalls.seal(what, required(cursor, "cursor"), buffer(in, in_bytes, "parcels"),
                       buffer(out, out_bytes, "out"), count);
  });
}

}  // namespace

teems_enclave* api::handle_for(std::unique_ptr<platform::Backend> backend) {
  return new teems_enclave{std::move(backend)};
}

uint64_t api::calls_into(const teems_enclave& enclave) { return enclave.calls; }

teems_status teems_enclave_create(const teems_backend* backend, teems_enclave** enclave) noexcept {
  return guarded([&] {
    required(enclave, "enclave") = nullptr;
    const teems_backend asked = read_settings(backend, "backend");
    const Params probe{.clients = 1, .servers = 1, .threads = asked.threads};
    if (const char* fault = fault_of(probe)) throw std::invalid_argument(fault);
    const ConstBytes image = buffer(asked.image, asked.image_bytes, "backend->image");
    // Someone who names an image expects its protection.
    if (asked.runtime == nullptr && !image.empty()) {
      throw std::invalid_argument("an image needs the path of the runtime that loads it");
    }
    *enclave = handle_for(asked.runtime == nullptr
                              ? platform::load_native(asked.threads)
                              : platform::load_sgx(asked.runtime, image, asked.threads));
    return Status::ok;
  });
}

void teems_enclave_destroy(teems_enclave* enclave) noexcept { delete enclave; }

teems_status teems_enclave_open(teems_enclave* enclave, const teems_config* config,
                                const uint8_t* state, size_t state_bytes) noexcept {
  return enter(enclave, [&](Ecalls& ecalls) {
    const teems_config asked = read_settings(config, "config");
    const Config whole{checked_params(asked.params),
                       asked.server,
                       static_cast<uint32_t>(platform::simd_named("simd", asked.simd)),
                       static_cast<uint32_t>(platform::crypto_named("crypto", asked.crypto)),
                       platform::cpu_features(),
                       asked.open_door != 0 ? 1U : 0U,
                       load<crypto::Key>(asked.door_key)};
    return ecalls.open(whole, buffer(state, state_bytes, "state"));
  });
}

teems_status teems_enclave_report(teems_enclave* enclave, const uint8_t* target,
                                  size_t target_bytes, uint8_t* out, size_t out_bytes,
                                  size_t* written) noexcept {
  return enter(enclave, written, "written", [&](Ecalls& ecalls, size_t& count) {
    return ecalls.report(buffer(target, target_bytes, "target"), buffer(out, out_bytes, "out"),
                         count);
  });
}

teems_status teems_enclave_pin(teems_enclave* enclave, const uint8_t* keys,
                               size_t keys_bytes) noexcept {
  return enter(enclave,
               [&](Ecalls& ecalls) { return ecalls.pin(buffer(keys, keys_bytes, "keys")); });
}

teems_status teems_enclave_connect(teems_enclave* enclave, uint32_t link) noexcept {
  return enter(enclave, [&](Ecalls& ecalls) { return ecalls.reset_link(link, true); });
}

teems_status teems_enclave_disconnect(teems_enclave* enclave, uint32_t link) noexcept {
  return enter(enclave, [&](Ecalls& ecalls) { return ecalls.reset_link(link, false); });
}

teems_status teems_enclave_feed(teems_enclave* enclave, uint32_t link, const uint8_t* in,
                                size_t in_bytes, size_t* consumed) noexcept {
  return enter(enclave, consumed, "consumed", [&](Ecalls& ecalls, size_t& count) {
    return ecalls.feed(link, buffer(in, in_bytes, "in"), count);
  });
}

teems_status teems_enclave_drain(teems_enclave* enclave, uint32_t link, uint8_t* out,
                                 size_t out_bytes, size_t* written) noexcept {
  return enter(enclave, written, "written", [&](Ecalls& ecalls, size_t& count) {
    return ecalls.drain(link, buffer(out, out_bytes, "out"), count);
  });
}

teems_status teems_enclave_feed_many(teems_enclave* enclave, teems_slice* slices, size_t count,
                                     const uint8_t* in, size_t in_bytes) noexcept {
  return enter(enclave, [&](Ecalls& ecalls) {
    return ecalls.feed_many(slice_bytes(slices, count), buffer(in, in_bytes, "in"));
  });
}

teems_status teems_enclave_drain_many(teems_enclave* enclave, teems_slice* slices, size_t count,
                                      uint8_t* out, size_t out_bytes) noexcept {
  return enter(enclave, [&](Ecalls& ecalls) {
    return ecalls.drain_many(slice_bytes(slices, count), buffer(out, out_bytes, "out"));
  });
}

teems_status teems_enclave_progress(teems_enclave* enclave, uint32_t link,
                                    teems_progress* progress) noexcept {
  return enter(enclave, [&](Ecalls& ecalls) {
    Progress now{};
    const Status status = ecalls.progress(link, now);
    write_struct<teems_progress>({.size = 0,
                                  .stage = static_cast<uint32_t>(now.stage),
                                  .epoch = now.epoch,
                                  .bundles = now.bundles,
                                  .enrolled = now.enrolled,
                                  .awaited = now.awaited,
                                  .first_awaited = now.first_awaited,
                                  .unsent = now.unsent,
                                  .link_first = now.link_first,
                                  .link_clients = now.link_clients,
                                  .round = now.round,
                                  .step = now.step,
                                  .reserved = 0},
                                 progress, "progress");
    return status;
  });
}

teems_status teems_enclave_close_batch(teems_enclave* enclave) noexcept {
  return enter(enclave, [](Ecalls& ecalls) { return ecalls.close_batch(); });
}

teems_status teems_enclave_work(teems_enclave* enclave) noexcept {
  return enter(enclave, [](Ecalls& ecalls) { return ecalls.work(); });
}

teems_status teems_enclave_seal_state(teems_enclave* enclave, uint8_t* out, size_t out_bytes,
                                      size_t* written) noexcept {
  uint32_t cursor = 0;
  return seal(enclave, Sealable::state, &cursor, nullptr, 0, out, out_bytes, written);
}

teems_status teems_enclave_seal_parcels(teems_enclave* enclave, uint32_t* cursor, uint8_t* out,
                                        size_t out_bytes, size_t* written) noexcept {
  return seal(enclave, Sealable::parcels, cursor, nullptr, 0, out, out_bytes, written);
}

teems_status teems_enclave_fold(teems_enclave* enclave, const uint8_t* parcels,
                                size_t parcels_bytes, uint8_t* out, size_t out_bytes,
                                size_t* written) noexcept {
  uint32_t cursor = 0;
  return seal(enclave, Sealable::fold, &cursor, parcels, parcels_bytes, out, out_bytes, written);
}

teems_status teems_enclave_seal_later_epoch(teems_enclave* enclave, uint8_t* out, size_t out_bytes,
                                            size_t* written) noexcept {
  uint32_t cursor = 0;
  return seal(enclave, Sealable::later_epoch, &cursor, nullptr, 0, out, out_bytes, written);
}

teems_status teems_enclave_member(teems_enclave* enclave, uint32_t client, uint32_t* evictions,
                                  uint8_t* key) noexcept {
  size_t written = 0;
  return enter(enclave, &written, "written", [&](Ecalls& ecalls, size_t& count) {
    Member member{};
    const Status status =
        ecalls.seal(Sealable::member, client, {}, writable_bytes_of(member), count);
    required(evictions, "evictions") = member.evictions;
    store(&required(key, "key"), member.key);
    return status;
  });
}

teems_status teems_enclave_evict(teems_enclave* enclave, uint32_t client,
                                 uint32_t evictions) noexcept {
  size_t written = 0;
  return seal(enclave, Sealable::eviction, &client, bytes_of(evictions).data(), sizeof evictions,
              nullptr, 0, &written);
}

teems_status teems_enclave_seal_posts(teems_enclave* enclave, uint32_t* cursor, uint8_t* out,
                                      size_t out_bytes, size_t* written) noexcept {
  return seal(enclave, Sealable::posts, cursor, nullptr, 0, out, out_bytes, written);
}

teems_status teems_enclave_seal_cells(teems_enclave* enclave, uint32_t client, uint8_t* out,
                                      size_t out_bytes, size_t* written) noexcept {
  return seal(enclave, Sealable::cells, &client, nullptr, 0, out, out_bytes, written);
}

teems_status teems_enclave_restore_cells(teems_enclave* enclave, uint32_t client,
                                         const uint8_t* stored, size_t stored_bytes) noexcept {
  size_t written = 0;
  return seal(enclave, Sealable::restored_cells, &client, stored, stored_bytes, nullptr, 0,
              &written);
}

teems_status teems_enclave_tally(teems_enclave* enclave, uint8_t* out, size_t out_bytes,
                                 size_t* written) noexcept {
  uint32_t cursor = 0;
  return seal(enclave, Sealable::tally, &cursor, nullptr, 0, out, out_bytes, written);
}

teems_status teems_enclave_hidden_cpu_seconds(const teems_enclave* enclave,
                                              double* seconds) noexcept {
  return guarded([&] {
    required(seconds, "seconds") =
        required(enclave, "enclave").backend->helper_threads().hidden_cpu_seconds();
    return Status::ok;
  });
}
