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
  return session_key(*secrets_->suite, credentials_[offset].secret, handshake_hash_);
}

Channel Clients::shake_hands(Fleet& fleet) const {
  crypto::Suite& suite = *secrets_->suite;
  crypto::Initiator initiator{};
  const auto first =
      initiator.start(suite, secrets_->random, manifest_hash(suite, plan_->params, fleet.keys()),
                      nullptr, load<crypto::Key>(&fleet.keys()[home_ * sizeof(crypto::Key)]));
  require(first.has_value(), "a server's key is not valid");
  fleet.connect(home_, fleet.client_link());
  fleet.feed(home_, fleet.client_link(), framed(Kind::handshake, *first));
  const Buffer reply = fleet.drain(home_, fleet.client_link());
  const auto agreed = initiator.finish(
      suite, nullptr, load<crypto::HandshakeMessage>(bodies_of(reply).at(0).data()));
  require(agreed.has_value(), "a handshake failed");
  return {*agreed, 0, 0};
}

void Clients::join(Fleet& fleet) {
  crypto::Suite& suite = *secrets_->suite;
  Channel channel = shake_hands(fleet);
  handshake_hash_ = channel.session.handshake_hash;
  const auto count = static_cast<uint32_t>(clients_on(plan_->params, home_));
  Request request{size() == 0 ? Operation::enrol : Operation::attach, home_, count, 0,
                  invitation_for(suite, kDoorKey, home_, count),      {}};
  for (size_t offset = 0; offset < size(); offset++) xor_into(request.proof, session(offset).proof);
  Buffer frame(sizeof request + Channel::kOverhead);
  channel.seal_control(suite, bytes_of(request), frame.data());
  fleet.feed(home_, fleet.client_link(), frame);

  const Buffer answers = fleet.drain(home_, fleet.client_link());
  Buffer plain;
  for (const ConstBytes sealed : bodies_of(answers)) {
    const size_t at = plain.size();
    plain.resize(at + sealed.size() - crypto::kTagBytes);
    require(channel.open_control(suite, sealed, &plain[at]), "an answer was altered");
  }
  mark_public(plain.data(), plain.size());
  require(load<Reply>(plain.data()).answer == Answer::accepted, "a server refused its clients");
  for (size_t at = sizeof(Reply); at < plain.size(); at += sizeof(Credential)) {
    credentials_.push_back(load<Credential>(&plain[at]));
  }
}

void Clients::seal(uint64_t epoch, Bytes bundles) const {
  const size_t plain_bytes = plan_->bundle_bytes - crypto::kTagBytes;
  for (size_t offset = 0; offset < bundles.size() / plan_->bundle_bytes; offset++) {
    uint8_t* bundle = &bundles[offset * plan_->bundle_bytes];
    secrets_->suite->seal(session(offset).key, nonce_of(Purpose::bundle, epoch), {},
                          {bundle, plain_bytes}, bundle, bundle + plain_bytes);
  }
}

void Clients::upload(Fleet& fleet, uint64_t epoch, ConstBytes bundles) const {
  const size_t width = plan_->bundle_bytes;
  Buffer frames;
  for (size_t first = 0; first < bundles.size() / width; first += plan_->frame_bundles) {
    const size_t count = std::min(plan_->frame_bundles, bundles.size() / width - first);
    const BatchHeader batch{epoch, static_cast<uint32_t>(first), static_cast<uint32_t>(count)};
    const Buffer frame =
        framed(Kind::bundles, bytes_of(batch), bundles.subspan(first * width, count * width));
    frames.insert(frames.end(), frame.begin(), frame.end());
  }
  fleet.feed(home_, fleet.client_link(), frames);
}

std::vector<Buffer> Clients::download(Fleet& fleet, uint64_t epoch) const {
  const size_t plain_bytes = plan_->mailbox_bytes - crypto::kTagBytes;
  const Buffer frames = fleet.drain(home_, fleet.client_link());
  std::vector<Buffer> mailboxes;
  for (const ConstBytes batch : bodies_of(frames)) {
    for (size_t at = sizeof(BatchHeader); at < batch.size(); at += plan_->mailbox_bytes) {
      const crypto::Block key = session(mailboxes.size()).key;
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
