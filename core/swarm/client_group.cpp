#include "swarm/client_group.hpp"

#include <algorithm>
#include <string>

#include "platform/cpu.hpp"
#include "platform/native.hpp"

namespace teems::swarm {
namespace {

crypto::Key fresh_seed() {
  crypto::Key seed;
  if (!platform::NativePlatform().entropy(seed)) throw LinkFault("the system gave no entropy");
  return seed;
}

}  // namespace

size_t HomeServer::plain_bytes(const Plan& plan) {
  return std::max(plan.max_frame_bytes, plan.folded_bytes);
}

HomeServer::HomeServer(const Plan& plan, ConstBytes server_keys, uint32_t number)
    : plan(plan),
      number(number),
      suite(crypto::make_suite(platform::chosen_crypto(), platform::cpu_features())),
      random(*suite, fresh_seed()),
      plain(plain_bytes(plan)) {
  if (number >= std::min(plan.params.servers, plan.params.clients)) {
    throw std::invalid_argument("that server is no client's home");
  }
  if (server_keys.size() != plan.params.servers * sizeof(crypto::Key)) {
    throw std::invalid_argument("there must be one 32-byte key for each server");
  }
  manifest_hash = teems::manifest_hash(*suite, plan.params, server_keys);
  key = load<crypto::Key>(&server_keys[number * sizeof(crypto::Key)]);
}

ClientGroup::ClientGroup(HomeServer& home, size_t first, size_t count,
                         const crypto::Block& invitation, ClientBehaviour& behaviour)
    : home_(&home),
      plan_(&home.plan),
      suite_(home.suite.get()),
      behaviour_(&behaviour),
      first_(first),
      clients_(count),
      request_{Operation::enrol,
               static_cast<uint32_t>(first * plan_->params.servers + home.number),
               static_cast<uint32_t>(count),
               0,
               invitation,
               {}},
      next_bundle_(count),
      next_mailbox_(count) {
  secrets_.reserve(clients_);
  keys_.reserve(clients_);
  tags_.reserve(clients_);
  start_handshake();
}

void ClientGroup::reconnect(bool host_stores) {
  if (!joined() || !finished()) throw std::logic_error("the clients are not ready to reconnect");
  request_.operation = Operation::attach;
  parcel_epoch_ = left_epoch_ = epoch_;
  parcel_client_ = 0;
  parcels_due_ = host_stores && plan_->params.backlog > 0 && !is_paced(plan_->params);
  start_handshake();
}

void ClientGroup::start_handshake() {
  const auto message =
      initiator_.start(*suite_, home_->random, home_->manifest_hash, nullptr, home_->key);
  if (!message) throw LinkFault("the server's key is not a valid one");
  outbox_.resize(sizeof(FrameHeader) + message->size());
  store(outbox_.data(), frame_header(Kind::handshake, message->size()));
  store(&outbox_[sizeof(FrameHeader)], *message);
  due_ = Kind::handshake;
  accepted_ = false;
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
    if (header.version != kWireVersion || header.kind != due_ ||
        header.length > home_->plain.size() || header.length < sizeof(BatchHeader)) {
      throw LinkFault("the server sent a frame that was not due");
    }
    if (in.size() - consumed - sizeof header < header.length) break;
    const ConstBytes body = in.subspan(consumed + sizeof header, header.length);
    if (due_ == Kind::handshake) {
      finish_handshake(body);
    } else if (due_ == Kind::control) {
      read_control(body);
    } else if (due_ == Kind::parcel) {
      read_parcel(body);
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
  due_ = Kind::control;
  request_.proof = {};
  for (size_t i = 0; i < secrets_.size(); i++) {
    const SessionKey derived = session_key(*suite_, secrets_[i], session->handshake_hash);
    keys_[i] = derived.key;
    xor_into(request_.proof, derived.proof);
  }
  outbox_.resize(sizeof request_ + Channel::kOverhead);
  channel_.seal_control(*suite_, bytes_of(request_), outbox_.data());
}

void ClientGroup::read_control(ConstBytes body) {
  if (!channel_.open_control(*suite_, body, home_->plain.data())) {
    throw LinkFault("a control frame from the server was altered");
  }
  const ConstBytes plain{home_->plain.data(), body.size() - crypto::kTagBytes};
  declassify(plain, "a simulated client is no part of the enclave");
  if (!accepted_) {
    read_reply(plain);
    return;
  }
  for (size_t at = 0; at + sizeof(Credential) <= plain.size() && !joined();
       at += sizeof(Credential)) {
    const auto credential = load<Credential>(&plain[at]);
    secrets_.push_back(credential.secret);
    keys_.push_back(session_key(*suite_, credential.secret, channel_.session.handshake_hash).key);
    tags_.push_back(credential.tag.raw());
    if (tags_.size() == clients_) due_ = Kind::mailboxes;
  }
}

void ClientGroup::read_reply(ConstBytes plain) {
  const auto reply = load<Reply>(plain.data());
  if (plain.size() != sizeof reply || reply.answer != Answer::accepted) {
    throw LinkFault("the server refused the clients with result " +
                    std::to_string(static_cast<uint32_t>(reply.answer)));
  }
  accepted_ = true;
  follows_due_ = clients_ * plan_->params.follows;
  epoch_ = reply.epoch - 1;
  if (request_.operation == Operation::attach) {
    due_ = parcels_due_ ? Kind::parcel : Kind::mailboxes;
  }
}

void ClientGroup::read_parcel(ConstBytes body) {
  const auto header =
      body.size() < sizeof(ParcelHeader) ? ParcelHeader{} : load<ParcelHeader>(body.data());
  const size_t frame_bytes = header.folded() ? plan_->folded_bytes : plan_->parcel_bytes;
  if (sizeof(FrameHeader) + body.size() != frame_bytes ||
      header.client != request_.first + parcel_client_ * plan_->params.servers ||
      header.first_epoch != parcel_epoch_ || header.last_epoch < parcel_epoch_ ||
      header.last_epoch > epoch_ || (header.folded() && parcel_epoch_ != left_epoch_)) {
    throw LinkFault("stored mail is missing or out of order");
  }
  const ConstBytes sealed =
      body.subspan(sizeof header, body.size() - sizeof header - crypto::kTagBytes);
  if (!suite_->open(parcel_key(*suite_, secrets_[parcel_client_], header),
                    nonce_of(Purpose::parcel, header.serial), bytes_of(header), sealed,
                    home_->plain.data(), &body[sizeof header + sealed.size()])) {
    throw LinkFault("stored mail was altered");
  }
  behaviour_->read_parcel(first_ + parcel_client_, header, {home_->plain.data(), sealed.size()});
  parcel_epoch_ = header.last_epoch + 1;
  if (header.last_epoch < epoch_) return;
  parcel_epoch_ = left_epoch_;
  if (++parcel_client_ == clients_) due_ = Kind::mailboxes;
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
                      body.subspan(at, size), home_->plain.data(), &body[at + size])) {
      throw LinkFault("a mailbox was altered");
    }
    const ConstBytes mailbox{home_->plain.data(), size};
    declassify(mailbox, "a simulated client is no part of the enclave");
    behaviour_->read_mailbox(first_ + next_mailbox_, mailbox);
  }
}

size_t ClientGroup::drain_follows(Bytes out) {
  const size_t follows = plan_->params.follows;
  const size_t width = plan_->follow_bytes;
  // A host takes no longer frame from a single client than its bundle.
  const size_t most_bytes = clients_ == 1 ? plan_->bundle_bytes : kMaxNoiseBytes;
  const size_t most = (std::min(most_bytes, kMaxNoiseBytes) - crypto::kTagBytes) / width;
  size_t written = 0;
  while (follows_due_ > 0) {
    const size_t bytes = std::min(follows_due_, most) * width;
    if (bytes + Channel::kOverhead > out.size() - written) break;
    const Bytes plain = Bytes(home_->plain).first(bytes);
    std::fill(plain.begin(), plain.end(), 0);
    for (size_t at = 0; at < bytes; at += width) {
      const size_t entry = clients_ * follows - follows_due_--;
      behaviour_->write_follow(first_ + entry / follows, entry % follows, plain.subspan(at, width));
    }
    channel_.seal_control(*suite_, plain, &out[written]);
    written += bytes + Channel::kOverhead;
  }
  return written;
}

size_t ClientGroup::drain(Bytes out) {
  size_t written = 0;
  if (!outbox_.empty() && outbox_.size() <= out.size()) {
    std::copy(outbox_.begin(), outbox_.end(), out.begin());
    written = outbox_.size();
    outbox_.clear();
  }
  written += drain_follows(out.subspan(written));
  const size_t size = plan_->bundle_bytes - crypto::kTagBytes;
  while (follows_due_ == 0 && next_bundle_ < clients_) {
    const size_t most = std::min(clients_ - next_bundle_, plan_->frame_bundles);
    size_t count = 0;
    while (count < most && !behaviour_->absent(first_ + next_bundle_ + count)) count++;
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
      behaviour_->write_bundle(first_ + next_bundle_ + i,
                               bundles.subspan(i * plan_->bundle_bytes, size));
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
