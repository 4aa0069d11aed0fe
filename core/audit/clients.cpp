#include "audit/clients.hpp"

#include <algorithm>

namespace teems::audit {
namespace {

std::vector<ConstBytes> bodies_of(ConstBytes frames) {
  std::vector<ConstBytes> bodies;
  while (!frames.empty()) {
    bodies.push_back(frames.subspan(sizeof(FrameHeader), load<FrameHeader>(frames.data()).length));
    frames = frames.subspan(sizeof(FrameHeader) + bodies.back().size());
  }
  return bodies;
}

Buffer framed(Kind kind, ConstBytes head, ConstBytes rest = {}) {
  Buffer frame(sizeof(FrameHeader) + head.size() + rest.size());
  store(frame.data(), frame_header(kind, head.size() + rest.size()));
  std::copy(rest.begin(), rest.end(),
            std::copy(head.begin(), head.end(), &frame[sizeof(FrameHeader)]));
  return frame;
}

}  // namespace

SessionKey Clients::session(size_t offset) const {
  return session_key(*secrets_->suite, credentials_[offset].secret,
                     channel_.session.handshake_hash);
}

Buffer Clients::opening(const Fleet& fleet, crypto::Initiator& initiator) const {
  crypto::Suite& suite = *secrets_->suite;
  const auto first =
      initiator.start(suite, secrets_->random, manifest_hash(suite, plan_->params, fleet.keys()),
                      nullptr, load<crypto::Key>(&fleet.keys()[home_ * sizeof(crypto::Key)]));
  require(first.has_value(), "a server's key is not valid");
  return framed(Kind::handshake, *first);
}

Request Clients::connect(Fleet& fleet) {
  crypto::Suite& suite = *secrets_->suite;
  crypto::Initiator initiator{};
  const Buffer first = opening(fleet, initiator);
  fleet.connect(home_, link_);
  fleet.feed(home_, link_, first);
  const Buffer reply = fleet.drain(home_, link_);
  const auto agreed = initiator.finish(
      suite, nullptr, load<crypto::HandshakeMessage>(bodies_of(reply).at(0).data()));
  require(agreed.has_value(), "a handshake failed");
  channel_ = {*agreed, 0, 0};

  Request request{size() == 0 ? Operation::enrol : Operation::attach, first_, count_, 0,
                  invitation_for(suite, kDoorKey, first_, count_),    {}};
  for (size_t offset = 0; offset < size(); offset++) xor_into(request.proof, session(offset).proof);
  return request;
}

// Returns the plaintexts of all the frames that answer it, joined.
Buffer Clients::exchange(Fleet& fleet, ConstBytes request) {
  Buffer frame(request.size() + Channel::kOverhead);
  channel_.seal_control(*secrets_->suite, request, frame.data());
  fleet.feed(home_, link_, frame);
  const Buffer answers = fleet.drain(home_, link_);
  Buffer plain;
  for (const ConstBytes sealed : bodies_of(answers)) {
    const size_t at = plain.size();
    plain.resize(at + sealed.size() - crypto::kTagBytes);
    require(channel_.open_control(*secrets_->suite, sealed, &plain[at]), "an answer was altered");
  }
  mark_public(plain.data(), plain.size());
  return plain;
}

Answer Clients::ask(Fleet& fleet, const Request& request,
                    std::optional<RequestExtension> extension) {
  Buffer asked(sizeof request + (extension ? sizeof *extension : 0));
  store(asked.data(), request);
  if (extension) store(&asked[sizeof request], *extension);
  const Buffer plain = exchange(fleet, asked);
  const auto reply = load<Reply>(plain.data());
  if (reply.answer != Answer::accepted || request.operation == Operation::ask_version) {
    return reply.answer;
  }
  require(reply.first == first_, "a server gave other ids than the scenario expects");
  const size_t head = sizeof reply + (extension ? sizeof(ReplyExtension) : 0);
  credentials_.resize(count_);
  if (request.operation == Operation::enrol) {
    std::memcpy(credentials_.data(), &plain[head], count_ * sizeof(Credential));
  }
  keys_.clear();
  for (size_t offset = 0; offset < size(); offset++) keys_.push_back(session(offset).key);
  if (extension) {
    const auto added = load<ReplyExtension>(&plain[sizeof reply]);
    keys_[0] = seeded_session_key(*secrets_->suite, credentials_[0].secret, added.seed);
    incarnation_ = load<Incarnation>(&plain[plain.size() - sizeof(Incarnation)]).id;
  }
  return reply.answer;
}

void Clients::join(Fleet& fleet, std::optional<RequestExtension> extension) {
  require(ask(fleet, connect(fleet), extension) == Answer::accepted,
          "a server refused its clients");
}

Clients Clients::on_link(uint32_t nth) const {
  Clients copy = *this;
  copy.link_ = plan_->params.servers + nth;
  return copy;
}

Clients Clients::first_on_link(uint32_t nth) const {
  Clients copy = on_link(nth);
  copy.count_ = 1;
  copy.credentials_.resize(1);
  return copy;
}

void Clients::send_tables(Fleet& fleet, ConstBytes tables) {
  Buffer frames;
  while (!tables.empty()) {
    const ConstBytes plain = tables.first(std::min(tables.size(), 7 * plan_->follow_bytes));
    const size_t at = frames.size();
    frames.resize(at + plain.size() + Channel::kOverhead);
    channel_.seal_control(*secrets_->suite, plain, &frames[at]);
    tables = tables.subspan(plain.size());
  }
  fleet.feed(home_, link_, frames);
}

void Clients::seal(uint64_t epoch, Bytes bundles) const {
  const size_t plain_bytes = plan_->bundle_bytes - crypto::kTagBytes;
  for (size_t offset = 0; offset < bundles.size() / plan_->bundle_bytes; offset++) {
    uint8_t* bundle = &bundles[offset * plan_->bundle_bytes];
    secrets_->suite->seal(keys_[offset], nonce_of(Purpose::bundle, epoch), {},
                          {bundle, plain_bytes}, bundle, bundle + plain_bytes);
  }
}

void Clients::upload(Fleet& fleet, uint64_t epoch, ConstBytes bundles) const {
  const size_t width = plan_->bundle_bytes;
  Buffer frames;
  const size_t per_frame = epoch % 2 == 0 ? plan_->frame_bundles : 1;
  for (size_t first = 0; first < bundles.size() / width; first += per_frame) {
    const size_t count = std::min(per_frame, bundles.size() / width - first);
    const BatchHeader batch{epoch, static_cast<uint32_t>(first), static_cast<uint32_t>(count)};
    const Buffer frame =
        framed(Kind::bundles, bytes_of(batch), bundles.subspan(first * width, count * width));
    frames.insert(frames.end(), frame.begin(), frame.end());
  }
  fleet.feed(home_, link_, frames);
}

std::vector<Buffer> Clients::download(Fleet& fleet, uint64_t epoch) const {
  const size_t plain_bytes = plan_->mailbox_bytes - crypto::kTagBytes;
  const Buffer frames = fleet.drain(home_, link_);
  std::vector<Buffer> mailboxes;
  for (const ConstBytes batch : bodies_of(frames)) {
    for (size_t at = sizeof(BatchHeader); at < batch.size(); at += plan_->mailbox_bytes) {
      const crypto::Block key = keys_[mailboxes.size()];
      Buffer& plain = mailboxes.emplace_back(plain_bytes);
      require(secrets_->suite->open(key, nonce_of(Purpose::mailbox, epoch), {},
                                    batch.subspan(at, plain_bytes), plain.data(),
                                    &batch[at + plain_bytes]),
              "a mailbox was altered");
      mark_public(plain.data(), plain.size());
    }
  }
  require(mailboxes.size() == size(), "a mailbox is missing");
  return mailboxes;
}

}  // namespace teems::audit
