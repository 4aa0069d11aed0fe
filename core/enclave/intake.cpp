#include "enclave/intake.hpp"

#include <algorithm>
#include <atomic>

#include "enclave/epoch.hpp"
#include "enclave/links.hpp"

namespace teems {
namespace {

constexpr uint64_t kMostEpochsEarly = 64;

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
  if (link.follows_due > 0) {
    const size_t entries = (header.length - crypto::kTagBytes) / plan.follow_bytes;
    return header.kind == Kind::control && header.length <= kMaxNoiseBytes && entries > 0 &&
           entries <= link.follows_due &&
           header.length == entries * plan.follow_bytes + crypto::kTagBytes;
  }
  const size_t most = std::min(link.clients, plan.frame_bundles) * plan.bundle_bytes;
  return link.state == LinkState::ready && header.kind == Kind::bundles &&
         header.length > sizeof(BatchHeader) && header.length <= sizeof(BatchHeader) + most;
}

// A distant client sends its bundles ahead. The host holds them, and offers them again.
bool is_early(const Server& server, const ClientLink& link, const uint8_t* body) {
  const uint64_t epoch = copy_in<BatchHeader>(body).epoch;
  return link.may_send_early && epoch > server.epoch() &&
         epoch <= server.epoch() + kMostEpochsEarly * link.pace;
}

}  // namespace

void Intake::feed(uint32_t link, ConstBytes in, size_t& consumed, Status& status) {
  const ClientLink& state = client_link(server_, link);
  consumed = 0;
  if (state.state == LinkState::shaking) shake_hands();
  status = state.state == LinkState::closed ? Status::link_closed : Status::ok;
  while (status == Status::ok && in.size() - consumed >= sizeof(FrameHeader)) {
    if (state.state == LinkState::shaking) shake_hands();
    if (status != Status::ok) break;
    const auto header = copy_in<FrameHeader>(&in[consumed]);
    const ConstBytes rest = in.subspan(consumed + sizeof header);
    if (!is_expected(server_.plan, state, header)) {
      status = Status::bad_frame;
      break;
    }
    if (server_.stage != Stage::ingest || rest.size() < header.length) break;
    if (header.kind == Kind::handshake) {
      add_handshake(link, rest.data(), status);
    } else if (header.kind == Kind::control) {
      open_bundles();  // It may take their sessions.
      const auto take = state.follows_due > 0 ? take_follows : answer_request;
      status = take(server_, link, rest.first(header.length));
    } else if (is_early(server_, state, rest.data())) {
      break;
    } else {
      status = add_bundles(link, rest.first(header.length));
    }
    consumed += sizeof header + header.length;
  }
  if (status == Status::ok) return;
  open_bundles();
  reset_client(server_, link, false);
}

void Intake::finish() {
  open_bundles();
  shake_hands();
}

Status Intake::add_bundles(uint32_t link, ConstBytes body) {
  ClientLink& state = client_link(server_, link);
  const auto batch = copy_in<BatchHeader>(body.data());
  const ConstBytes sealed = body.subspan(sizeof batch);
  if (sealed.size() != batch.count * server_.plan.bundle_bytes ||
      size_t{batch.offset} + batch.count > state.clients) {
    return Status::bad_frame;
  }
  // Late or repeated. Offsets that only rise also keep two threads off one client.
  if (batch.epoch != server_.epoch() || batch.offset < state.next_bundle ||
      !state.takes_part(batch.epoch)) {
    return Status::ok;
  }
  state.next_bundle = size_t{batch.offset} + batch.count;
  frames_[frame_count_++] = {link, static_cast<uint32_t>(state.first_local + batch.offset),
                             sealed.data(), sealed.size()};
  frame_bytes_ += sealed.size();
  if (frame_count_ == frames_.size()) open_bundles();
  return Status::ok;
}

void Intake::add_handshake(uint32_t link, const uint8_t* message, Status& status) {
  Handshake& added = handshakes_[handshake_count_++];
  added = {link, message, &status, {}};
  server_.random().fill(added.seed);  // The server's generator is for one thread.
  client_link(server_, link).state = LinkState::shaking;
  if (handshake_count_ == handshakes_.size()) shake_hands();
}

void Intake::open_bundles() {
  std::atomic<size_t> included{0};
  server_.workers.for_ranges(
      frame_count_, frames_in_a_task(frame_count_, frame_bytes_),
      [&](size_t begin, size_t end, size_t thread) {
        size_t count = 0;
        for (const Frame& frame : std::span(frames_).subspan(begin, end - begin)) {
          count += ingest_bundles(server_, frame.link, frame.first_local, {frame.data, frame.size},
                                  thread);
        }
        included += count;
      });
  server_.bundles += included;
  frame_count_ = frame_bytes_ = 0;
}

void Intake::shake_hands() {
  server_.workers.for_each(handshake_count_, [&](size_t i, size_t thread) {
    Handshake& handshake = handshakes_[i];
    ClientLink& state = client_link(server_, handshake.link);
    crypto::Generator random(server_.suite(thread), handshake.seed);
    handshake.seed = {};
    crypto::HandshakeMessage reply;
    const auto session = crypto::respond(
        server_.suite(thread), random, server_.memory.restarts->manifest_hash, server_.identity,
        nullptr, copy_in<crypto::HandshakeMessage>(handshake.message), reply);
    if (!session) {
      *handshake.status = Status::bad_handshake;
      state = {};
      return;
    }
    state.channel = {*session, 0, 0};
    post_handshake(state.outbox, Kind::handshake, 0, reply);
    state.state = LinkState::request;
  });
  handshake_count_ = 0;
}

}  // namespace teems
