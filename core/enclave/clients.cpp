// A client's link: a handshake, one request, then bundles in and mailboxes out.
#include <algorithm>
#include <atomic>

#include "enclave/links.hpp"
#include "enclave/steps.hpp"

namespace teems {
namespace {

constexpr size_t kFramesAtOnce = 256;
using SealedRequest = std::array<uint8_t, sizeof(Request) + crypto::kTagBytes>;

// Judged on the header alone, so that the host never has to hold a frame that is too long.
bool is_expected(const Plan& plan, const ClientLink& link, const FrameHeader& header) {
  if (header.version != kWireVersion || header.server != 0) return false;
  if (link.state == LinkState::handshake) {
    return header.kind == Kind::handshake && header.length == sizeof(crypto::HandshakeMessage);
  }
  if (link.state == LinkState::request) {
    return header.kind == Kind::control && header.length == sizeof(SealedRequest);
  }
  const size_t most = std::min(link.clients, plan.frame_bundles) * plan.bundle_bytes;
  return link.state == LinkState::ready && header.kind == Kind::bundles &&
         header.length > sizeof(BatchHeader) && header.length <= sizeof(BatchHeader) + most;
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

Status answer_request(Server& server, uint32_t number, const uint8_t* body) {
  ClientLink& link = client_link(server, number);
  Request request{};
  if (!link.channel.open_control(server.suite(), copy_in<SealedRequest>(body),
                                 writable_bytes_of(request).data())) {
    return Status::bad_frame;
  }
  declassify(bytes_of(request).first(offsetof(Request, invitation)),
             "the host learns who enrols and who connects");
  const Reply reply = join(server, number, request);
  link.state = reply.answer == Answer::accepted ? LinkState::ready : LinkState::refused;
  link.channel.seal_control(server.suite(), bytes_of(reply), link.outbox.frame.data());
  link.outbox.size = sizeof reply + Channel::kOverhead;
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

size_t drain_credentials(Server& server, ClientLink& link, Bytes out) {
  uint8_t* scratch = server.memory.thread_scratch[0].frame.data();
  size_t written = 0;
  while (link.credentials_sent < link.clients) {
    const size_t count = std::min(link.clients - link.credentials_sent, kFrameCredentials);
    const Bytes plain = array_bytes(
        server.memory.credentials.subspan(link.first_local + link.credentials_sent, count));
    const size_t size = plain.size() + Channel::kOverhead;
    if (size > out.size() - written) break;
    link.channel.seal_control(server.suite(), plain, scratch);
    std::memcpy(&out[written], scratch, size);
    written += size;
    link.credentials_sent += count;
  }
  return written;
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
      status = answer_request(server, link, rest.data());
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
  written += drain_credentials(server, state, out.subspan(written));
  if (state.credentials_sent == state.clients && server.stage == Stage::release) {
    size_t mail_bytes = 0;
    drain_mailboxes(server, link, out.subspan(written), mail_bytes);
    written += mail_bytes;
  }
  return Status::ok;
}

}  // namespace teems
