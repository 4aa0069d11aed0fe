// Has the channels fill one mailbox for each client, and seals it.
#include <algorithm>

#include "enclave/epoch.hpp"

namespace teems {
namespace {

// At most one batch of the cipher's.
void seal_mailboxes(Server& server, uint32_t link, size_t first_local, Bytes sealed,
                    size_t thread) {
  const size_t width = server.plan.mailbox_bytes;
  uint8_t* scratch = server.memory.thread_scratch[thread].frame.data();
  std::array<crypto::Box, crypto::kMostBoxes> boxes;
  size_t count = 0;
  for (size_t at = 0, local = first_local; at < sealed.size(); at += width, local++) {
    const ClientSession& session = server.memory.sessions[local];
    if (session.link == link) {
      write_mailbox(server, local, scratch + at);
      boxes[count++] = {&session.key, scratch + at, false};
    } else {
      std::memset(scratch + at, 0, width);  // This client has moved to a newer link.
    }
  }
  server.suite(thread).seal_each({boxes.data(), count}, nonce_of(Purpose::mailbox, server.epoch()),
                                 width - crypto::kTagBytes);
  std::memcpy(sealed.data(), scratch, sealed.size());
}

}  // namespace

void write_mailbox(const Server& server, size_t local, uint8_t* out) {
  if (server.memory.sessions[local].included_epoch == server.epoch()) {
    store(out, server.memory.notices[local]);
  } else {
    std::memset(out, 0, sizeof(Notice));
  }
  if (!server.memory.parcel_chains.empty()) {
    store(out + offsetof(Notice, step), server.memory.parcel_chains[local].step);
  }
  for (const auto& channel : server.channels) channel->write_mailbox(local, out);
}

void seal_mailbox_frame(Server& server, const MailboxFrame& frame, size_t thread) {
  const size_t width = server.plan.mailbox_bytes;
  copy_out(frame.out, frame_header(Kind::mailboxes, sizeof(BatchHeader) + frame.count * width));
  copy_out(frame.out + sizeof(FrameHeader), BatchHeader{server.epoch(), frame.offset, frame.count});
  for (size_t done = 0; done < frame.count; done += crypto::kMostBoxes) {
    const size_t count = std::min(crypto::kMostBoxes, frame.count - done);
    seal_mailboxes(server, frame.link, size_t{frame.first_local} + frame.offset + done,
                   {frame.out + kBatchOverhead + done * width, count * width}, thread);
  }
}

}  // namespace teems
