// A client's link: a handshake, one request, then bundles in and mailboxes out.
#include <algorithm>
#include <atomic>

#include "enclave/epoch.hpp"
#include "enclave/history.hpp"
#include "enclave/links.hpp"

namespace teems {
namespace {

constexpr size_t kFramesAtOnce = 256;
constexpr uint64_t kMostEpochsEarly = 64;

struct LongRequest {
  Request request;
  RequestExtension extension;
};

struct LongReply {
  Reply reply;
  ReplyExtension extension;
};

// Judged on the header alone, so that the host never has to hold a frame that is too long.
bool is_expected(const Plan& plan, const ClientLink& link, const FrameHeader& header) {
  if (header.version != kWireVersion || header.server != 0) return false;
  if (link.state == LinkState::handshake) {
    return header.kind == Kind::handshake && header.length == sizeof(crypto::HandshakeMessage);
  }
  if (link.state == LinkState::request) {
    return header.kind == Kind::control &&
           (header.length == sizeof(Request) + crypto::kTagBytes ||
            header.length == sizeof(LongRequest) + crypto::kTagBytes);
  }
  const size_t most = std::min(link.clients, plan.frame_bundles) * plan.bundle_bytes;
  return link.state == LinkState::ready && header.kind == Kind::bundles &&
         header.length > sizeof(BatchHeader) && header.length <= sizeof(BatchHeader) + most;
}

// A distant client sends its bundles ahead. The host holds them, and offers them again.
bool is_early(const Server& server, const ClientLink& link, const uint8_t* body) {
  const uint64_t epoch = copy_in<BatchHeader>(body).epoch;
  return link.may_send_early && epoch > server.epoch() &&
         epoch <= server.epoch() + kMostEpochsEarly;
}

Status shake_hands(Server& server, ClientLink& link, const uint8_t* body) {
  crypto::HandshakeMessage reply;
  const auto session =
      crypto::respond(server.suite(), server.random(), server.memory.restarts->manifest_hash,
                      server.identity, nullptr, copy_in<crypto::HandshakeMessage>(body), reply);
  if (!session) return Status::bad_handshake;
  link.channel = {*session, 0, 0};
  post_handshake(link.outbox, Kind::handshake, 0, reply);
  link.state = LinkState::request;
  return Status::ok;
}

void post_reply(Server& server, ClientLink& link, ConstBytes reply) {
  static_assert(sizeof(LongReply) + Channel::kOverhead <= sizeof link.outbox.frame);
  link.channel.seal_control(server.suite(), reply, link.outbox.frame.data());
  link.outbox.size = reply.size() + Channel::kOverhead;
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

// Collects frames of bundles, for the threads to open together.
class Intake {
 public:
  Intake(Server& server, uint32_t number)
      : server_(server), number_(number), link_(client_link(server, number)) {}

  Status add(ConstBytes body) {
    const auto batch = copy_in<BatchHeader>(body.data());
    const ConstBytes sealed = body.subspan(sizeof batch);
    if (sealed.size() != batch.count * server_.plan.bundle_bytes ||
        size_t{batch.offset} + batch.count > link_.clients) {
      return Status::bad_frame;
    }
    // Late or repeated. Offsets that only rise also keep two threads off one client.
    if (batch.epoch != server_.epoch() || batch.offset < link_.next_bundle) return Status::ok;
    link_.next_bundle = size_t{batch.offset} + batch.count;
    frames_[count_++] = {link_.first_local + batch.offset, sealed.data(), sealed.size()};
    if (count_ == frames_.size()) flush();
    return Status::ok;
  }

  void flush() {
    std::atomic<size_t> included{0};
    server_.workers.for_each(count_, [&](size_t i, size_t thread) {
      const Frame& frame = frames_[i];
      included +=
          ingest_bundles(server_, number_, frame.first_local, {frame.data, frame.size}, thread);
    });
    server_.bundles += included;
    count_ = 0;
  }

 private:
  struct Frame {
    size_t first_local;
    const uint8_t* data;
    size_t size;
  };

  Server& server_;
  uint32_t number_;
  ClientLink& link_;
  std::array<Frame, kFramesAtOnce> frames_;
  size_t count_ = 0;
};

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

Status feed_client(Server& server, uint32_t link, ConstBytes in, size_t& consumed) {
  ClientLink& state = client_link(server, link);
  if (state.state == LinkState::closed) return Status::link_closed;
  Intake intake(server, link);
  Status status = Status::ok;
  while (status == Status::ok && in.size() - consumed >= sizeof(FrameHeader)) {
    const auto header = copy_in<FrameHeader>(&in[consumed]);
    const ConstBytes rest = in.subspan(consumed + sizeof header);
    if (!is_expected(server.plan, state, header)) {
      status = Status::bad_frame;
      break;
    }
    if (server.stage != Stage::ingest || rest.size() < header.length) break;
    if (header.kind == Kind::handshake) {
      status = shake_hands(server, state, rest.data());
    } else if (header.kind == Kind::control) {
      status = answer_request(server, link, rest.first(header.length));
    } else if (is_early(server, state, rest.data())) {
      break;
    } else {
      status = intake.add(rest.first(header.length));
    }
    consumed += sizeof header + header.length;
  }
  intake.flush();
  if (status != Status::ok) reset_client(server, link, false);
  return status;
}

Status drain_client(Server& server, uint32_t link, Bytes out, size_t& written) {
  ClientLink& state = client_link(server, link);
  if (state.state == LinkState::closed) return Status::link_closed;
  written = drain_outbox(state.outbox, out);
  if (state.outbox.size > 0 || state.state != LinkState::ready) return Status::ok;
  if (drain_greeting(server, state, out, written) && server.stage == Stage::release) {
    size_t mail_bytes = 0;
    drain_mailboxes(server, link, out.subspan(written), mail_bytes);
    written += mail_bytes;
  }
  return Status::ok;
}

}  // namespace teems
