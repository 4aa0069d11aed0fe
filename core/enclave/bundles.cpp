// Opens bundles, and hands them to the channels.
#include <algorithm>

#include "enclave/epoch.hpp"

namespace teems {
namespace {

// In place.
bool open_bundle(Server& server, uint32_t link, size_t local, uint8_t* data, size_t thread) {
  const uint64_t epoch = server.epoch();
  ClientSession& session = server.memory.sessions[local];
  if (session.link != link || session.included_epoch == epoch) return false;
  for (const auto& channel : server.channels) channel->prefetch_for(local);
  const size_t size = server.plan.bundle_bytes - crypto::kTagBytes;
  if (!server.suite(thread).open(session.key, nonce_of(Purpose::bundle, epoch), {}, {data, size},
                                 data, data + size)) {
    return false;
  }
  session.included_epoch = epoch;
  server.memory.notices[local] = {1, 0, 0, load<crypto::Block>(data + size), {0, 0, {0, 0}}};
  const uint64_t saved = declassify(load<Control>(data).saved_epoch,
                                    "the host learns which stored mail it may delete");
  Account& account = server.memory.accounts[local];
  account = {Standing::enrolled, std::max(account.saved_epoch, std::min(saved, epoch - 1))};
  return true;
}

}  // namespace

size_t ingest_bundles(Server& server, uint32_t link, size_t first_local, ConstBytes sealed,
                      size_t thread) {
  const ThreadScratch& scratch = server.memory.thread_scratch[thread];
  const size_t width = server.plan.bundle_bytes;
  const Rows frame{scratch.frame.data(), sealed.size() / width, width};
  std::memcpy(frame.data, sealed.data(), sealed.size());
  size_t count = 0;
  for (uint32_t offset = 0; offset < frame.count; offset++) {
    if (open_bundle(server, link, first_local + offset, row_at(frame, offset), thread)) {
      scratch.included[count++] = offset;
    }
  }
  const Bundles bundles{frame, first_local, scratch.included.first(count), thread,
                        server.suite(thread)};
  for (const auto& channel : server.channels) channel->ingest(server.context(), bundles);
  return count;
}

}  // namespace teems
