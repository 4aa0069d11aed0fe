#include "fleet.hpp"

#include "platform/cpu.hpp"

namespace teems::hostile {
namespace {

// Calls `write` until it has nothing more.
template <class Write>
Buffer gather(size_t piece_bytes, const Write& write) {
  static Buffer piece;
  piece.resize(std::max(piece.size(), piece_bytes));
  Buffer all;
  size_t written = 0;
  while (write(Bytes(piece).last(piece_bytes), written))
    append(all, Bytes(piece).last(piece_bytes).first(written));
  return all;
}

uint32_t best_simd() {
  static const auto simd = static_cast<uint32_t>(platform::chosen_simd());
  return simd;
}

void keep_first(Status& first, Status next) {
  if (first == Status::ok) first = next;
}

std::optional<crypto::HandshakeMessage> start_handshake(crypto::Initiator& initiator, Node& node,
                                                        ConstBytes keys) {
  crypto::Suite& suite = *node.world.suite;
  return initiator.start(suite, node.world.prng, manifest_hash(suite, node.plan.params, keys),
                         nullptr, load<crypto::Key>(&keys[node.index * sizeof(crypto::Key)]));
}

template <class Call, class Buffer>
Status as_slice(Enclave& enclave, Call call, uint32_t link, Buffer buffer, size_t& moved) {
  Slice slice{0, buffer.size(), link, Status::ok, 0};
  Status status = (enclave.*call)(writable_bytes_of(slice), buffer);
  keep_first(status, slice.status);
  moved = slice.moved;
  return status;
}

}  // namespace

Node::Node(World& world, const Params& params, uint32_t index, ConstBytes state,
           HelperCalls* helper_calls)
    : world(world),
      plan(make_plan(params)),
      index(index),
      platform(world, helper_calls),
      opened(enclave.open({params, index, best_simd(), 0, 0, 1, world.door_key}, state)),
      next_link(params.servers) {}

Progress Node::progress() {
  Progress progress{};
  enclave.progress(0, progress);
  return progress;
}

Buffer Node::public_key() {
  Buffer key(sizeof(crypto::Key));
  size_t written = 0;
  enclave.report({}, key, written);
  return key;
}

Buffer Node::drain(uint32_t link) {
  return gather(4 * plan.max_frame_bytes, [&](Bytes out, size_t& written) {
    const Status status = takes_slice(link)
                              ? as_slice(enclave, &Enclave::drain_many, link, out, written)
                              : enclave.drain(link, out, written);
    return status == Status::ok && written > 0;
  });
}

Status Node::feed(uint32_t link, Buffer& bytes) {
  size_t consumed = 0;
  // A copy of the exact size, so that a sanitizer sees any read past its end.
  const Buffer in(bytes);
  const Status status = takes_slice(link)
                            ? as_slice(enclave, &Enclave::feed_many, link, ConstBytes(in), consumed)
                            : enclave.feed(link, in, consumed);
  require(consumed <= bytes.size(), "the enclave consumed more than it was fed");
  bytes.erase(bytes.begin(), bytes.begin() + static_cast<ptrdiff_t>(consumed));
  return status;
}

Buffer Node::seal(Sealable what, ConstBytes in, uint32_t cursor) {
  size_t calls = 0;
  const size_t room =
      std::max({plan.state_bytes, plan.folded_bytes, 2 * plan.parcel_bytes, 2 * posts_bytes(plan),
                cells_bytes(plan), release_bytes(plan.params)});
  return gather(room, [&](Bytes out, size_t& written) {
    return (what == Sealable::parcels || what == Sealable::posts || calls++ == 0) &&
           enclave.seal(what, cursor, in, out, written) == Status::ok && written > 0;
  });
}

Fleet::Fleet(World& world, const Params& params, const std::vector<Buffer>& states,
             HelperCalls* helper_calls)
    : states(states),
      parcels(params.servers),
      logs(params.clients),
      in_flight_(size_t{params.servers} * params.servers) {
  this->states.resize(params.servers);
  for (uint32_t index = 0; index < params.servers; index++) {
    nodes.push_back(
        std::make_unique<Node>(world, params, index, this->states[index], helper_calls));
    append(keys, nodes.back()->public_key());
  }
}

Status Fleet::restore(const std::vector<Buffer>& stored) {
  Status status = Status::ok;
  for (uint32_t id = 0; id < stored.size() && has_board(node(0).plan.params); id++) {
    logs[id] = stored[id];
    size_t written = 0;
    keep_first(status,
               home_of(id).enclave.seal(Sealable::restored_cells, id, stored[id], {}, written));
  }
  return status;
}

Status Fleet::link() {
  Status status = Status::ok;
  for (const auto& each : nodes) keep_first(status, each->enclave.pin(keys));
  for (uint32_t high = 0; high < nodes.size(); high++) {
    for (uint32_t low = 0; low < high; low++) {
      keep_first(status, node(low).enclave.reset_link(high, true));
      keep_first(status, node(high).enclave.reset_link(low, true));
      keep_first(status, carry(high, low));
      keep_first(status, carry(low, high));
    }
  }
  return status;
}

Status Fleet::start() {
  const Status status = link();
  return status == Status::ok ? run_to(Stage::ingest) : status;
}

Status Fleet::carry(uint32_t sender, uint32_t receiver) {
  Buffer frames = node(sender).drain(receiver);
  if (tamper) tamper(sender, receiver, frames);
  Buffer& waiting = in_flight_[sender * nodes.size() + receiver];
  append(waiting, frames);
  return waiting.empty() ? Status::ok : node(receiver).feed(sender, waiting);
}

Status Fleet::step(std::optional<Stage> hold) {
  Status status = Status::ok;
  for (const auto& each : nodes) {
    if (each->stage() == hold) continue;
    keep_first(status,
               each->stage() == Stage::ingest ? each->enclave.close_batch() : each->enclave.work());
    if (each->stage() == Stage::storing) {
      states[each->index] = each->seal(Sealable::state);
      parcels[each->index] = each->seal(Sealable::parcels);
      const Buffer entries = each->seal(Sealable::posts);
      for (size_t at = 0; at < entries.size(); at += posts_bytes(each->plan)) {
        append(logs.at(load<StoredPostsHeader>(&entries[at]).client),
               {&entries[at], posts_bytes(each->plan)});
      }
    }
  }
  for (uint32_t sender = 0; sender < nodes.size(); sender++) {
    for (uint32_t receiver = 0; receiver < nodes.size(); receiver++) {
      if (sender != receiver) keep_first(status, carry(sender, receiver));
    }
  }
  return status;
}

Status Fleet::run_to(Stage stage) {
  Status status = step();
  while (status == Status::ok && node(0).stage() != stage) status = step();
  return status;
}

Session::Session(Node& node, ConstBytes keys)
    : node(&node),
      link(node.next_link++),
      table(node.plan.params.follows * node.plan.follow_bytes) {
  crypto::Suite& suite = *node.world.suite;
  crypto::Initiator initiator{};
  const auto first = start_handshake(initiator, node, keys);
  if (!first) return;
  node.enclave.reset_link(link, true);
  send(frame_of(Kind::handshake, *first));
  const Buffer second = node.drain(link);
  if (second.empty()) return;
  const auto session = initiator.finish(
      suite, nullptr, load<crypto::HandshakeMessage>(&second[sizeof(FrameHeader)]));
  shaken = session.has_value();
  if (shaken) channel.session = *session;
}

std::optional<Answer> Session::ask(const Request& request) {
  if (!shaken) return std::nullopt;
  crypto::Suite& suite = *node->world.suite;
  send(seal_control(bytes_of(request)));
  const Buffer frames = node->drain(link);
  if (frames.empty()) return std::nullopt;
  Buffer plain;
  for (size_t at = 0; at < frames.size();) {
    const size_t sealed = load<FrameHeader>(&frames[at]).length;
    const size_t start = plain.size();
    plain.resize(start + sealed - crypto::kTagBytes);
    require(channel.open_control(suite, {&frames[at + sizeof(FrameHeader)], sealed}, &plain[start]),
            "the server's reply does not open");
    at += sizeof(FrameHeader) + sealed;
  }
  reply = load<Reply>(plain.data());
  for (size_t at = sizeof reply; at < plain.size(); at += sizeof(Credential)) {
    credentials.push_back(load<Credential>(&plain[at]));
  }
  if (reply.answer == Answer::accepted && !table.empty()) {
    for (size_t i = 0; i < reply.count; i++) send(seal_control(table));
  }
  return reply.answer;
}

Buffer Session::seal_control(ConstBytes plain) {
  Buffer frame(plain.size() + Channel::kOverhead);
  channel.seal_control(*node->world.suite, plain, frame.data());
  return frame;
}

std::optional<Answer> Session::enrol(uint32_t id, uint32_t count) {
  const auto invitation = invitation_for(*node->world.suite, node->world.door_key, id, count);
  return ask({Operation::enrol, id, count, 0, invitation, {}});
}

std::optional<Answer> Session::attach(uint32_t id, const Credential& credential) {
  credentials = {credential};
  return ask({Operation::attach, id, 1, 0, {}, key_of(credential).proof});
}

SessionKey Session::key_of(const Credential& credential) const {
  return session_key(*node->world.suite, credential.secret, channel.session.handshake_hash);
}

Buffer Session::seal_bundle(ConstBytes plain, uint64_t epoch, uint32_t offset) {
  Buffer body(sizeof(BatchHeader) + plain.size() + crypto::kTagBytes);
  store(body.data(), BatchHeader{epoch, offset, 1});
  uint8_t* sealed = &body[sizeof(BatchHeader)];
  node->world.suite->seal(key_of(credentials[offset]).key, nonce_of(Purpose::bundle, epoch), {},
                          plain, sealed, sealed + plain.size());
  return frame_of(Kind::bundles, body);
}

std::vector<Mailbox> Session::open_mailboxes(ConstBytes frames) {
  const size_t size = node->plan.mailbox_bytes - crypto::kTagBytes;
  std::vector<Mailbox> mailboxes;
  while (!frames.empty()) {
    const auto batch = load<BatchHeader>(&frames[sizeof(FrameHeader)]);
    frames = frames.subspan(kBatchOverhead);
    for (uint32_t offset = batch.offset; offset < batch.offset + batch.count; offset++) {
      Mailbox mailbox{batch.epoch, reply.first + offset * node->plan.params.servers, Buffer(size)};
      if (node->world.suite->open(key_of(credentials.at(offset)).key,
                                  nonce_of(Purpose::mailbox, batch.epoch), {}, frames.first(size),
                                  mailbox.plain.data(), &frames[size])) {
        mailboxes.push_back(std::move(mailbox));
      }
      frames = frames.subspan(node->plan.mailbox_bytes);
    }
  }
  return mailboxes;
}

std::vector<Session> enrol_everyone(Fleet& fleet) {
  std::vector<Session> sessions;
  for (const auto& node : fleet.nodes) {
    const size_t clients = clients_on(node->plan.params, node->index);
    if (clients == 0) break;
    require(
        sessions.emplace_back(*node, fleet.keys).enrol(node->index, clients) == Answer::accepted,
        "an honest enrolment failed");
  }
  return sessions;
}

Buffer opening_for(Node& node, ConstBytes keys) {
  crypto::Initiator initiator{};
  return frame_of(Kind::handshake,
                  start_handshake(initiator, node, keys).value_or(crypto::HandshakeMessage{}));
}

Bundle& Bundle::grant(uint32_t holder, uint64_t tag, uint64_t slot, uint64_t phase,
                      uint64_t last_epoch) {
  store(plain.data(), control_for({{holder, tag}, slot, phase, last_epoch}));
  return *this;
}

Bundle& Bundle::spend(size_t slot, const Token& token) {
  store(&plain[MailLayout(plan_->params).token(slot)], token);
  return *this;
}

Bundle& Bundle::write(size_t slot, uint32_t receiver, uint64_t tag, ConstBytes body,
                      uint64_t length) {
  uint8_t* message = &plain[MailLayout(plan_->params).sent(slot)];
  store(message, message_header({receiver, tag}, length));
  std::copy(body.begin(), body.end(), message + sizeof(MessageHeader));
  return *this;
}

Bundle& Bundle::report(const TallyRow& row) {
  if (has_tally(plan_->params)) store(&plain[report_at(*plan_)], row);
  return *this;
}

Bundle& Bundle::post(size_t slot, const PostHeader& header, ConstBytes body) {
  uint8_t* start = &plain[board_of(plan_->params).posted(slot)];
  store(start, header);
  std::copy(body.begin(), body.end(), start + sizeof header);
  return *this;
}

}  // namespace teems::hostile
