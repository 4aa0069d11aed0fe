// The EDL's entry points. Each proves that its buffers are the host's, then calls the enclave.
#include <sgx_lfence.h>
#include <sgx_trts.h>

#include "enclave/enclave.hpp"
#include "enclave/wire.hpp"
#include "platform/sgx/interface.hpp"
#include "platform/sgx/trusted/platform.hpp"
#include "teems_t.h"

namespace {

using teems::Status;

teems::sgx::SgxPlatform platform;
teems::Enclave enclave{platform};

// The SDK's test also refuses a range that wraps round the address space.
bool is_outside(const uint8_t* data, size_t size) {
  return size == 0 || (data != nullptr && sgx_is_outside_enclave(data, size) == 1);
}

template <class Call>
uint32_t enter_if(bool checked, const Call& call) {
  if (!checked) return static_cast<uint32_t>(Status::bad_argument);
  sgx_lfence();  // Or the call could run speculatively on a pointer into the enclave.
  return static_cast<uint32_t>(call());
}

}  // namespace

uint32_t teems_open(const uint8_t* config, size_t config_size, const uint8_t* state,
                    size_t state_size) {
  const bool whole = config != nullptr && config_size == sizeof(teems::Config);
  return enter_if(whole && is_outside(state, state_size), [&] {
    return enclave.open(teems::load<teems::Config>(config), {state, state_size});
  });
}

uint32_t teems_report(const uint8_t* target, size_t target_size, uint8_t* into, size_t room,
                      size_t* written) {
  return enter_if(is_outside(target, target_size) && is_outside(into, room) && written != nullptr,
                  [&] {
                    return enclave.report({target, target_size}, {into, room}, *written);
                  });
}

uint32_t teems_pin(const uint8_t* keys, size_t keys_size) {
  return enter_if(is_outside(keys, keys_size), [&] { return enclave.pin({keys, keys_size}); });
}

uint32_t teems_reset_link(uint32_t link, uint32_t connected) {
  return static_cast<uint32_t>(enclave.reset_link(link, connected != 0));
}

uint32_t teems_feed(uint32_t link, const uint8_t* data, size_t data_size, size_t* consumed) {
  return enter_if(is_outside(data, data_size) && consumed != nullptr, [&] {
    return enclave.feed(link, {data, data_size}, *consumed);
  });
}

uint32_t teems_drain(uint32_t link, uint8_t* into, size_t room, size_t* written) {
  return enter_if(is_outside(into, room) && written != nullptr, [&] {
    return enclave.drain(link, {into, room}, *written);
  });
}

uint32_t teems_feed_many(uint8_t* slices, size_t slices_size, const uint8_t* data,
                         size_t data_size) {
  return enter_if(is_outside(slices, slices_size) && is_outside(data, data_size), [&] {
    return enclave.feed_many({slices, slices_size}, {data, data_size});
  });
}

uint32_t teems_drain_many(uint8_t* slices, size_t slices_size, uint8_t* into, size_t room) {
  return enter_if(is_outside(slices, slices_size) && is_outside(into, room), [&] {
    return enclave.drain_many({slices, slices_size}, {into, room});
  });
}

uint32_t teems_close_batch() { return static_cast<uint32_t>(enclave.close_batch()); }

uint32_t teems_work() { return static_cast<uint32_t>(enclave.work()); }

uint32_t teems_seal(uint32_t what, uint32_t* cursor, const uint8_t* data, size_t data_size,
                    uint8_t* into, size_t room, size_t* written) {
  const bool outside = is_outside(data, data_size) && is_outside(into, room);
  return enter_if(outside && cursor != nullptr && written != nullptr, [&] {
    return enclave.seal(static_cast<teems::Sealable>(what), *cursor, {data, data_size},
                        {into, room}, *written);
  });
}

uint32_t teems_progress(uint32_t link, uint8_t* into, size_t room) {
  // Padding would carry a piece of the stack out.
  static_assert(std::has_unique_object_representations_v<teems::Progress>);
  return enter_if(into != nullptr && room == sizeof(teems::Progress), [&] {
    teems::Progress progress{};
    const Status status = enclave.progress(link, progress);
    teems::store(into, progress);
    return status;
  });
}

void teems_help() { enclave.help(); }

uint32_t teems_interface() { return teems::sgx::kInterfaceVersion; }
