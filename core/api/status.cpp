// Statuses and exceptions as the ABI's codes, each with a sentence.
#include <array>
#include <cstdio>
#include <new>

#include "api/boundary.hpp"
#include "platform/backend.hpp"

namespace teems::api {
namespace {

constexpr bool same(Status status, teems_status code) {
  return static_cast<teems_status>(status) == code;
}
static_assert(same(Status::ok, TEEMS_OK) && same(Status::busy, TEEMS_BUSY) &&
              same(Status::out_of_order, TEEMS_OUT_OF_ORDER) &&
              same(Status::bad_argument, TEEMS_BAD_ARGUMENT) &&
              same(Status::no_memory, TEEMS_NO_MEMORY) &&
              same(Status::platform_failed, TEEMS_PLATFORM_FAILED) &&
              same(Status::bad_state, TEEMS_BAD_STATE) &&
              same(Status::wrong_manifest, TEEMS_WRONG_MANIFEST) &&
              same(Status::bad_parcels, TEEMS_BAD_PARCELS) &&
              same(Status::bad_frame, TEEMS_BAD_FRAME) &&
              same(Status::bad_handshake, TEEMS_BAD_HANDSHAKE) &&
              same(Status::link_closed, TEEMS_LINK_CLOSED) &&
              same(Status::bad_peer_frame, TEEMS_BAD_PEER_FRAME) &&
              same(Status::states_differ, TEEMS_STATES_DIFFER) &&
              same(Status::aborted, TEEMS_ABORTED) && same(Status::bad_round, TEEMS_BAD_ROUND));

// Fixed, so that a failure to allocate can be reported too.
thread_local std::array<char, 1024> last_error{};

teems_status failed(teems_status status, const char* why) {
  std::snprintf(last_error.data(), last_error.size(), "%s", why);
  return status;
}

}  // namespace

teems_status status_of(Status status) noexcept {
  if (status == Status::ok) return TEEMS_OK;
  return failed(static_cast<teems_status>(status), platform::describe(status));
}

teems_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const NullArgument& error) {
    return failed(TEEMS_BAD_ARGUMENT, error.what());
  } catch (const std::invalid_argument& error) {
    return failed(TEEMS_BAD_SETTING, error.what());
  } catch (const platform::SgxFault& error) {
    return failed(TEEMS_BACKEND_FAILED, error.what());
  } catch (const std::bad_alloc&) {
    return failed(TEEMS_NO_MEMORY, "the host is out of memory");
  } catch (const std::exception& error) {
    return failed(TEEMS_HOST_FAILED, error.what());
  } catch (...) {
    return failed(TEEMS_HOST_FAILED, "the backend threw an unknown exception");
  }
}

}  // namespace teems::api

uint32_t teems_abi_version() noexcept { return TEEMS_ABI_VERSION; }

const char* teems_last_error() noexcept { return teems::api::last_error.data(); }

teems_loss teems_loss_of(teems_status status) noexcept {
  switch (status) {
    case TEEMS_BAD_FRAME:
    case TEEMS_BAD_HANDSHAKE:
    case TEEMS_LINK_CLOSED:
      return TEEMS_LOST_LINK;
    case TEEMS_BAD_PEER_FRAME:
    case TEEMS_STATES_DIFFER:
    case TEEMS_ABORTED:
    case TEEMS_BAD_ROUND:
    case TEEMS_BACKEND_FAILED:
      return TEEMS_LOST_ENCLAVE;
    default:
      return TEEMS_LOST_NOTHING;
  }
}
