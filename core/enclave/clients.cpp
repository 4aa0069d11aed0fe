// What a client's link is sent: a handshake, the answer to one request, then mailboxes.
#include <algorithm>

#include "enclave/epoch.hpp"
#include "enclave/history.hpp"
#include "enclave/links.hpp"

namespace teems {
namespace {

struct LongReply {
  Reply reply;
  ReplyExtension extension;
};

void post_reply(Server& server, ClientLink& link, ConstBytes reply) {
  static_assert(sizeof(LongReply) + Channel::kOverhead <= sizeof link.outbox.frame);
  link.channel.seal_control(server.suite(), reply, link.outbox.frame.data());
  link.outbox.size = reply.size() + Channel::kOverhead;
}

// False if `out` has no room for it.
bool append_control(Server& server, ClientLink& link, ConstBytes plain, Bytes out,
                    size_t& written) {
  const size_t size = plain.size() + Channel::kOverhead;
  if (size > out.size() - written) return false;
  uint8_t* scratch = server.memory.thread_scratch[0].frame.data();
  link.channel.seal_control(server.suite(), plain, scratch);
  std::memcpy(&out[written], scratch, size);
  written += size;
  return true;
}

// What follows an accepting reply. False while some of it is left.
bool drain_greeting(Server& server, ClientLink& link, Bytes out, size_t& written) {
  while (link.credentials_sent < link.clients) {
    const size_t count = std::min(link.clients - link.credentials_sent, kFrameCredentials);
    const auto credentials =
        server.memory.credentials.subspan(link.first_local + link.credentials_sent, count);
    if (!append_control(server, link, array_bytes(credentials), out, written)) return false;
    link.credentials_sent += count;
  }
  if (link.owed_history) {
    const auto since = incarnations_since(*server.memory.restarts,
                                          server.memory.accounts[link.first_local].saved_epoch);
    const ConstBytes plain{bytes_of(since.front()).data(), since.size_bytes()};
    link.owed_history = !append_control(server, link, plain, out, written);
  }
  return !link.owed_history;
}

// All that comes before the mailboxes. True if those are due next.
bool drain_preamble(Server& server, ClientLink& link, Bytes out, size_t& written) {
  written = drain_outbox(link.outbox, out);
  return link.outbox.size == 0 && link.state == LinkState::ready &&
         drain_greeting(server, link, out, written) && server.stage == Stage::release &&
         link.takes_part(server.epoch());
}

}  // namespace

ClientLink& client_link(Server& server, uint32_t link) {
  ClientLink& state = server.memory.links[link - server.params.servers];
  if (state.cursor_epoch != server.epoch()) {
    state.cursor_epoch = server.epoch();
    state.next_bundle = state.next_mailbox = 0;
  }
  return state;
}

void reset_client(Server& server, uint32_t link, bool connected) {
  leave(server, link);
  ClientLink& state = client_link(server, link);
  state = {};
  if (connected) state.state = LinkState::handshake;
}

// Its length says which version a request is of.
Status answer_request(Server& server, uint32_t number, ConstBytes body) {
  ClientLink& link = client_link(server, number);
  const Bytes sealed = server.memory.thread_scratch[0].frame.first(body.size());
  std::memcpy(sealed.data(), body.data(), body.size());
  LongRequest asked{};
  if (!link.channel.open_control(server.suite(), sealed, writable_bytes_of(asked).data())) {
    return Status::bad_frame;
  }
  declassify(bytes_of(asked.request).first(offsetof(Request, invitation)),
             "the host learns who enrols and who connects");
  if (asked.request.operation == Operation::ask_version) {
    post_reply(server, link,
               bytes_of(Reply{Answer::accepted, kSessionVersion, 0, 0, server.epoch()}));
    return Status::ok;
  }
  LongReply given{};
  if (body.size() == sizeof(Request) + crypto::kTagBytes) {
    given.reply = join(server, number, asked.request);
    post_reply(server, link, bytes_of(given.reply));
  } else {
    declassify(bytes_of(asked.extension).first(offsetof(RequestExtension, chain_key)),
               "the host saw which epochs this client was shown, and when it reconnected");
    given.reply = join(server, number, asked.request, asked.extension, given.extension);
    post_reply(server, link, bytes_of(given));
  }
  link.state = given.reply.answer == Answer::accepted ? LinkState::ready : LinkState::refused;
  return Status::ok;
}

Status take_follows(Server& server, uint32_t number, ConstBytes body) {
  ClientLink& link = client_link(server, number);
  const Bytes sealed = server.memory.thread_scratch[0].frame.first(body.size());
  std::memcpy(sealed.data(), body.data(), body.size());
  if (!link.channel.open_control(server.suite(), sealed, sealed.data())) return Status::bad_frame;
  const size_t follows = server.params.follows;
  for (size_t at = 0; at < body.size() - crypto::kTagBytes; at += server.plan.follow_bytes) {
    const size_t entry = link.clients * follows - link.follows_due--;
    const size_t local = link.first_local + entry / follows;
    if (server.memory.sessions[local].link != number) continue;
    for (const auto& channel : server.channels) {
      channel->take_follow(server.context(), local, entry % follows, &sealed[at]);
    }
  }
  return Status::ok;
}

Status Outflow::drain(uint32_t link, Bytes out, size_t& written) {
  ClientLink& state = client_link(server_, link);
  written = 0;
  if (state.state == LinkState::closed) return Status::link_closed;
  if (!drain_preamble(server_, state, out, written)) return Status::ok;
  const Plan& plan = server_.plan;
  while (state.next_mailbox < state.clients) {
    const size_t count = std::min(state.clients - state.next_mailbox, plan.frame_mailboxes);
    const size_t bytes = mailbox_stream_bytes(plan, count);
    if (bytes > out.size() - written) break;
    frames_[frame_count_++] = {link, static_cast<uint32_t>(state.first_local),
                               static_cast<uint32_t>(state.next_mailbox),
                               static_cast<uint32_t>(count), &out[written]};
    state.next_mailbox += count;
    written += bytes;
    frame_bytes_ += bytes;
    if (frame_count_ == frames_.size()) finish();
  }
  return Status::ok;
}

void Outflow::finish() {
  server_.workers.for_ranges(frame_count_, frames_in_a_task(frame_count_, frame_bytes_),
                             [&](size_t begin, size_t end, size_t thread) {
                               for (size_t i = begin; i < end; i++) {
                                 seal_mailbox_frame(server_, frames_[i], thread);
                               }
                             });
  frame_count_ = frame_bytes_ = 0;
}

}  // namespace teems
