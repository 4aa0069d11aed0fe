#include "swarm/client_group.hpp"

#include <algorithm>
#include <string>

#include "crypto/generator.hpp"
#include "platform/cpu.hpp"
#include "platform/native.hpp"

namespace teems::swarm {

ClientGroup::ClientGroup(const Plan& plan, ConstBytes server_keys, uint32_t home,
                         const crypto::Block& invitation, ClientBehaviour& behaviour)
    : plan_(&plan),
      behaviour_(&behaviour),
      clients_(home < plan.params.servers ? clients_on(plan.params, home) : 0),
      request_{Operation::enrol, home, static_cast<uint32_t>(clients_), 0, invitation, {}},
      suite_(crypto::make_suite(platform::chosen_crypto(), platform::cpu_features())),
      plain_(plan.max_frame_bytes),
      next_bundle_(clients_),
      next_mailbox_(clients_) {
  if (clients_ == 0) throw std::invalid_argument("that server is no client's home");
  if (server_keys.size() != plan.params.servers * sizeof(crypto::Key)) {
    throw std::invalid_argument("there must be one 32-byte key for each server");
  }
  crypto::Key seed;
  if (!platform::NativePlatform().entropy(seed)) throw LinkFault("the system gave no entropy");
  crypto::Generator random(*suite_, seed);
  const auto message =
      initiator_.start(*suite_, random, manifest_hash(*suite_, plan.params, server_keys), nullptr,
                       load<crypto::Key>(&server_keys[home * sizeof(crypto::Key)]));
  if (!message) throw LinkFault("the server's key is not a valid one");
  outbox_.resize(sizeof(FrameHeader) + message->size());
  store(outbox_.data(), frame_header(Kind::handshake, message->size()));
  store(&outbox_[sizeof(FrameHeader)], *message);
  keys_.reserve(clients_);
  tags_.reserve(clients_);
}

void ClientGroup::begin_epoch() {
  if (!joined() || !finished()) throw std::logic_error("the clients are not ready for an epoch");
  epoch_++;
  next_bundle_ = next_mailbox_ = 0;
}

size_t ClientGroup::feed(ConstBytes in) {
  size_t consumed = 0;
  while (in.size() - consumed >= sizeof(FrameHeader)) {
    const auto header = load<FrameHeader>(&in[consumed]);
    const Kind due = !shaken_ ? Kind::handshake : (joined() ? Kind::mailboxes : Kind::control);
    if (header.version != kWireVersion || header.kind != due || header.length > plain_.size() ||
        header.length < sizeof(BatchHeader)) {
      throw LinkFault("the server sent a frame that was not due");
    }
    if (in.size() - consumed - sizeof header < header.length) break;
    const ConstBytes body = in.subspan(consumed + sizeof header, header.length);
    if (due == Kind::handshake) {
      finish_handshake(body);
    } else if (due == Kind::control) {
      read_control(body);
    } else {
      read_mailboxes(body);
    }
    consumed += sizeof header + header.length;
  }
  return consumed;
}

void ClientGroup::finish_handshake(ConstBytes body) {
  const auto session =
      body.size() == sizeof(crypto::HandshakeMessage)
          ? initiator_.finish(*suite_, nullptr, load<crypto::HandshakeMessage>(body.data()))
          : std::nullopt;
  if (!session) throw LinkFault("the handshake with the server failed");
  channel_ = {*session, 0, 0};
  shaken_ = true;
  outbox_.resize(sizeof request_ + Channel::kOverhead);
  channel_.seal_control(*suite_, bytes_of(request_), outbox_.data());
}

void ClientGroup::read_control(ConstBytes body) {
  if (!channel_.open_control(*suite_, body, plain_.data())) {
    throw LinkFault("a control frame from the server was altered");
  }
  const size_t size = body.size() - crypto::kTagBytes;
  declassify({plain_.data(), size}, "a simulated client is no part of the enclave");
  if (!accepted_) {
    const auto reply = load<Reply>(plain_.data());
    if (size != sizeof reply || reply.answer != Answer::accepted) {
      throw LinkFault("the server refused the enrolment with result " +
                      std::to_string(static_cast<uint32_t>(reply.answer)));
    }
    accepted_ = true;
    epoch_ = reply.epoch - 1;
    return;
  }
  for (size_t at = 0; at + sizeof(Credential) <= size && !joined(); at += sizeof(Credential)) {
    const auto credential = load<Credential>(&plain_[at]);
    keys_.push_back(session_key(*suite_, credential.secret, channel_.session.handshake_hash).key);
    tags_.push_back(credential.tag.raw());
  }
}

void ClientGroup::read_mailboxes(ConstBytes body) {
  const auto batch = load<BatchHeader>(body.data());
  if (batch.epoch != epoch_ || batch.offset != next_mailbox_ ||
      batch.count > clients_ - next_mailbox_ ||
      body.size() != sizeof batch + batch.count * plan_->mailbox_bytes) {
    throw LinkFault("mailboxes arrived out of order");
  }
  const size_t size = plan_->mailbox_bytes - crypto::kTagBytes;
  for (size_t at = sizeof batch; at < body.size(); at += plan_->mailbox_bytes, next_mailbox_++) {
    if (!suite_->open(keys_[next_mailbox_], nonce_of(Purpose::mailbox, epoch_), {},
                      body.subspan(at, size), plain_.data(), &body[at + size])) {
      throw LinkFault("a mailbox was altered");
    }
    const ConstBytes mailbox{plain_.data(), size};
    declassify(mailbox, "a simulated client is no part of the enclave");
    behaviour_->read_mailbox(next_mailbox_, mailbox);
  }
}

size_t ClientGroup::drain(Bytes out) {
  size_t written = 0;
  if (!outbox_.empty() && outbox_.size() <= out.size()) {
    std::copy(outbox_.begin(), outbox_.end(), out.begin());
    written = outbox_.size();
    outbox_.clear();
  }
  const size_t size = plan_->bundle_bytes - crypto::kTagBytes;
  while (next_bundle_ < clients_) {
    const size_t most = std::min(clients_ - next_bundle_, plan_->frame_bundles);
    size_t count = 0;
    while (count < most && !behaviour_->absent(next_bundle_ + count)) count++;
    if (count == 0) {
      next_bundle_++;
      continue;
    }
    const size_t bytes = count * plan_->bundle_bytes;
    if (kBatchOverhead + bytes > out.size() - written) break;
    store(&out[written], frame_header(Kind::bundles, sizeof(BatchHeader) + bytes));
    store(&out[written + sizeof(FrameHeader)],
          BatchHeader{epoch_, static_cast<uint32_t>(next_bundle_), static_cast<uint32_t>(count)});
    written += kBatchOverhead;
    // All are written before any is sealed, so that their look-ups overlap.
    const Bytes bundles = out.subspan(written, bytes);
    std::fill(bundles.begin(), bundles.end(), 0);
    for (size_t i = 0; i < count; i++) {
      behaviour_->write_bundle(next_bundle_ + i, bundles.subspan(i * plan_->bundle_bytes, size));
    }
    for (size_t i = 0; i < count; i++) {
      uint8_t* bundle = &bundles[i * plan_->bundle_bytes];
      suite_->seal(keys_[next_bundle_ + i], nonce_of(Purpose::bundle, epoch_), {}, {bundle, size},
                   bundle, bundle + size);
    }
    next_bundle_ += count;
    written += bytes;
  }
  return written;
}

}  // namespace teems::swarm
