// Step 5: moves each row to its slot, and seals one mailbox for each client.
#include <algorithm>

#include "enclave/links.hpp"
#include "enclave/row.hpp"
#include "enclave/steps.hpp"

namespace teems {
namespace {

void seal_mailboxes(Server& server, uint32_t link, size_t first_local, Bytes sealed,
                    size_t thread) {
  const Plan& plan = server.plan;
  const size_t size = plan.mailbox_bytes - crypto::kTagBytes;
  const size_t ahead_bytes = std::min<size_t>(plan.in_slots * server.params.msg_size, 512);
  const crypto::Nonce nonce = nonce_of(Purpose::mailbox, server.epoch());
  uint8_t* scratch = server.memory.thread_scratch[thread].frame.data();
  for (size_t at = 0, local = first_local; at < sealed.size(); at += plan.mailbox_bytes, local++) {
    const ClientSession& session = server.memory.sessions[local];
    if (local + 2 < server.home_clients) {
      prefetch(server.row(server.mail_buffer, (local + 2) * plan.in_slots), ahead_bytes);
    }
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

void store_in_slots(Server& server) {
  const Plan& plan = server.plan;
  merge_runs(server, server.mail_buffer, plan.bucket_rows);
  const size_t filled = std::min(plan.routed_rows, plan.home_rows);
  server.workers.for_ranges(filled, 4 * kRowGrain, [&](size_t begin, size_t end, size_t) {
    for (SecretWord& route : server.memory.routes.subspan(begin, end - begin)) {
      route = select(is_real(route), slot_of(plan, route), oblivious::kNowhere);
    }
  });
  spread_rows(server, server.mail_buffer, filled, plan.home_rows);
}

void write_mailbox(const Server& server, size_t local, uint8_t* out) {
  if (server.memory.sessions[local].included_epoch == server.epoch()) {
    store(out, server.memory.notices[local]);
  } else {
    std::memset(out, 0, sizeof(Notice));
  }
  if (!server.memory.parcel_chains.empty()) {
    store(out + offsetof(Notice, step), server.memory.parcel_chains[local].step);
  }
  out += sizeof(Notice);
  const SecretWord tag = server.memory.credentials[local].tag;
  const size_t width = server.params.msg_size;
  for (size_t slot = 0; slot < server.plan.in_slots; slot++, out += width) {
    const uint8_t* row = server.row(server.mail_buffer, local * server.plan.in_slots + slot);
    const auto header = load<RowHeader>(row);
    // Padding still holds the body of a message that lost, or of an earlier epoch.
    const SecretBit theirs = is_real(header.route) & equal(header.tag_and_length & kLow48, tag);
    const SecretWord id_and_length =
        (sender_of(header.route) + 1) | ((header.tag_and_length >> 48U) << 32U);
    copy_or_blank(theirs, out, row, width);
    store(out, MessageHeader{id_and_length & theirs.mask(), 0});
  }
}

void drain_mailboxes(Server& server, uint32_t link, Bytes out, size_t& written) {
  const Plan& plan = server.plan;
  ClientLink& state = client_link(server, link);
  const size_t first = state.next_mailbox;
  const size_t frame_bytes = mailbox_stream_bytes(plan, plan.frame_mailboxes);
  size_t clients = state.clients - first;
  if (mailbox_stream_bytes(plan, clients) > out.size()) {
    clients = out.size() / frame_bytes * plan.frame_mailboxes;
  }
  server.workers.for_ranges(
      clients, plan.frame_mailboxes, [&](size_t begin, size_t end, size_t thread) {
        uint8_t* frame = &out[begin / plan.frame_mailboxes * frame_bytes];
        const size_t bytes = (end - begin) * plan.mailbox_bytes;
        store(frame, frame_header(Kind::mailboxes, sizeof(BatchHeader) + bytes));
        store(frame + sizeof(FrameHeader),
              BatchHeader{server.epoch(), static_cast<uint32_t>(first + begin),
                          static_cast<uint32_t>(end - begin)});
        seal_mailboxes(server, link, state.first_local + first + begin,
                       {frame + kBatchOverhead, bytes}, thread);
      });
  state.next_mailbox += clients;
  written = mailbox_stream_bytes(plan, clients);
}

}  // namespace teems
