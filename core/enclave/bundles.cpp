// Opens bundles, and hands them to the channels.
#include <algorithm>

#include "enclave/epoch.hpp"

namespace teems {
namespace {

void include(Server& server, size_t local, const uint8_t* plain, const uint8_t* tag) {
  const uint64_t epoch = server.epoch();
  server.memory.sessions[local].included_epoch = epoch;
  server.memory.notices[local] = {1, 0, 0, load<crypto::Block>(tag), {0, 0, {0, 0}}};
  const uint64_t saved = declassify(load<Control>(plain).saved_epoch,
                                    "the host learns which stored mail it may delete");
  Account& account = server.memory.accounts[local];
  account.standing = Standing::enrolled;
  account.saved_epoch = std::max(account.saved_epoch, std::min(saved, epoch - 1));
}

// Opens one batch of the frame's bundles in place, from `first` on. Lists those that it includes.
uint32_t* open_batch(Server& server, uint32_t link, size_t first_local, Rows frame, size_t first,
                     crypto::Suite& suite, uint32_t* included) {
  const size_t size = frame.width - crypto::kTagBytes;
  std::array<crypto::Box, crypto::kMostBoxes> boxes;
  std::array<uint32_t, crypto::kMostBoxes> offsets;
  size_t count = 0;
  for (size_t offset = first; offset < std::min(frame.count, first + boxes.size()); offset++) {
    const ClientSession& session = server.memory.sessions[first_local + offset];
    if (session.link != link || session.included_epoch == server.epoch()) continue;
    for (const auto& channel : server.channels) channel->prefetch_for(first_local + offset);
    offsets[count] = static_cast<uint32_t>(offset);
    boxes[count++] = {&session.key, row_at(frame, offset), false};
  }
  suite.open_each({boxes.data(), count}, nonce_of(Purpose::bundle, server.epoch()), size);
  for (size_t i = 0; i < count; i++) {
    if (!boxes[i].authentic) continue;
    include(server, first_local + offsets[i], boxes[i].text, boxes[i].text + size);
    *included++ = offsets[i];
  }
  return included;
}

}  // namespace

size_t ingest_bundles(Server& server, uint32_t link, size_t first_local, ConstBytes sealed,
                      size_t thread) {
  const ThreadScratch& scratch = server.memory.thread_scratch[thread];
  const size_t width = server.plan.bundle_bytes;
  const Rows frame{scratch.frame.data(), sealed.size() / width, width};
  std::memcpy(frame.data, sealed.data(), sealed.size());
  uint32_t* end = scratch.included.data();
  for (size_t first = 0; first < frame.count; first += crypto::kMostBoxes) {
    end = open_batch(server, link, first_local, frame, first, server.suite(thread), end);
  }
  const size_t count = end - scratch.included.data();
  const Bundles bundles{frame, first_local, scratch.included.first(count), thread,
                        server.suite(thread)};
  for (const auto& channel : server.channels) channel->ingest(server.context(), bundles);
  return count;
}

}  // namespace teems
