// The parameters and the plan, as the ABI has them.
#include <cstddef>

#include "api/boundary.hpp"
#include "channels/tally_noise.hpp"
#include "enclave/board_layout.hpp"
#include "enclave/tally_layout.hpp"

namespace teems::api {

// The two differ only in their first word, which is the version in one and the size in the other.
static_assert(sizeof(teems_params) == sizeof(Params) &&
                  offsetof(teems_params, backlog) == offsetof(Params, backlog),
              "append a new parameter to both Params and teems_params");

Params checked_params(const teems_params* given) {
  auto params = load<Params>(bytes_of(read_settings(given, "params")).data());
  params.version = Params{}.version;
  if (const char* fault = fault_of(params)) throw std::invalid_argument(fault);
  return params;
}

teems_params params_for_abi(const Params& params) {
  auto converted = load<teems_params>(bytes_of(params).data());
  converted.size = sizeof converted;
  return converted;
}

}  // namespace teems::api

using namespace teems;       // NOLINT(google-build-using-namespace)
using namespace teems::api;  // NOLINT(google-build-using-namespace)

teems_status teems_make_plan(const teems_params* params, teems_plan* plan) noexcept {
  return guarded([&] {
    const Plan whole = make_plan(checked_params(params));
    const BoardLayout board(whole.params);
    write_struct<teems_plan>({.size = 0,
                              .client_links = static_cast<uint32_t>(whole.client_links),
                              .max_clients = whole.max_clients,
                              .memory_bytes = whole.memory_bytes,
                              .max_frame_bytes = whole.max_frame_bytes,
                              .max_client_frame_bytes = whole.max_client_frame_bytes,
                              .bundle_bytes = whole.bundle_bytes,
                              .mailbox_bytes = whole.mailbox_bytes,
                              .state_bytes = whole.state_bytes,
                              .parcel_bytes = whole.parcel_bytes,
                              .folded_bytes = whole.folded_bytes,
                              .frame_mailboxes = whole.frame_mailboxes,
                              .posts_bytes = board.stored_bytes(whole.params.post_out),
                              .cells_bytes = board.stored_bytes(whole.params.post_keep),
                              .banks = whole.max_clients + spare_banks(whole.params),
                              .release_bytes = release_bytes(whole.params),
                              .tally_threshold = tally_threshold(whole.params)},
                             plan, "plan");
    return Status::ok;
  });
}

teems_status teems_mailbox_stream_bytes(const teems_plan* plan, uint32_t clients,
                                        uint64_t* bytes) noexcept {
  return guarded([&] {
    const teems_plan given = known_fields(plan, "plan");
    if (given.frame_mailboxes == 0) throw std::invalid_argument("the plan has not been made");
    Plan frames{};
    frames.frame_mailboxes = given.frame_mailboxes;
    frames.mailbox_bytes = given.mailbox_bytes;
    required(bytes, "bytes") = mailbox_stream_bytes(frames, clients);
    return Status::ok;
  });
}
