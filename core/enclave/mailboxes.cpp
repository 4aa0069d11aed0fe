// Has the channels fill one mailbox for each client, and seals it.
#include "enclave/epoch.hpp"

namespace teems {
namespace {

void seal_mailboxes(Server& server, uint32_t link, size_t first_local, Bytes sealed,
                    size_t thread) {
  const Plan& plan = server.plan;
  const size_t size = plan.mailbox_bytes - crypto::kTagBytes;
  const crypto::Nonce nonce = nonce_of(Purpose::mailbox, server.epoch());
  uint8_t* scratch = server.memory.thread_scratch[thread].frame.data();
  for (size_t at = 0, local = first_local; at < sealed.size(); at += plan.mailbox_bytes, local++) {
    const ClientSession& session = server.memory.sessions[local];
    if (session.link == link) {
      write_mailbox(server, local, scratch);
      server.suite(thread).seal(session.key, nonce, {}, {scratch, size}, scratch, scratch + size);
    } else {
      std::memset(scratch, 0, plan.mailbox_bytes);  // This client has moved to a newer link.
    }
    std::memcpy(&sealed[at], scratch, plan.mailbox_bytes);
  }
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
  const size_t bytes = frame.count * server.plan.mailbox_bytes;
  copy_out(frame.out, frame_header(Kind::mailboxes, sizeof(BatchHeader) + bytes));
  copy_out(frame.out + sizeof(FrameHeader), BatchHeader{server.epoch(), frame.offset, frame.count});
  seal_mailboxes(server, frame.link, size_t{frame.first_local} + frame.offset,
                 {frame.out + kBatchOverhead, bytes}, thread);
}

}  // namespace teems
