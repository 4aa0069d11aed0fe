// Revision 34 of the Noise specification, whose names these follow.
//
//   NK:  -> e, es      <- e, ee
//   KK:  -> e, es, ss  <- e, ee, se
#include "crypto/noise.hpp"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

namespace teems::crypto {
namespace {

constexpr size_t kHashBlockBytes = 64;

// `data` is at most one hash block.
Digest hmac(Suite& suite, const Key& key, ConstBytes data) {
  const auto hash_after_key = [&](uint8_t pad, ConstBytes text) {
    std::array<uint8_t, 2 * kHashBlockBytes> input;
    input.fill(pad);
    for (size_t i = 0; i < key.size(); i++) input[i] ^= key[i];
    std::copy(text.begin(), text.end(), input.begin() + kHashBlockBytes);
    return suite.sha256({input.data(), kHashBlockBytes + text.size()});
  };
  return hash_after_key(0x5c, hash_after_key(0x36, data));
}

std::pair<Key, Key> hkdf(Suite& suite, const Key& chaining_key, ConstBytes material) {
  const Key extracted = hmac(suite, chaining_key, material);
  const Key first = hmac(suite, extracted, std::array<uint8_t, 1>{1});
  std::array<uint8_t, sizeof(Key) + 1> chained;
  std::copy(first.begin(), first.end(), chained.begin());
  chained.back() = 2;
  return {first, hmac(suite, extracted, chained)};
}

// A message is an ephemeral public key, then the tag of an empty payload.
class Handshake {
 public:
  Handshake(Suite& suite, const Key& chaining_key, const Digest& hash)
      : suite_(&suite), chaining_key_(chaining_key), hash_(hash) {}

  static Handshake begin(Suite& suite, const Digest& prologue, const Key* initiator,
                         const Key& responder) {
    const std::string_view name =
        initiator != nullptr ? "Noise_KK_25519_AESGCM_SHA256" : "Noise_NK_25519_AESGCM_SHA256";
    Digest padded_name{};
    std::copy(name.begin(), name.end(), padded_name.begin());
    Handshake handshake(suite, padded_name, padded_name);
    handshake.mix_hash(prologue);
    if (initiator != nullptr) handshake.mix_hash(*initiator);
    handshake.mix_hash(responder);
    return handshake;
  }

  // Returns the secret.
  Key write_ephemeral(oblivious::Random& random, HandshakeMessage& message) {
    Key secret;
    random.fill(secret);
    const Key point = suite_->x25519_public(secret);
    std::copy(point.begin(), point.end(), message.begin());
    mix_hash(point);
    return secret;
  }

  Key read_ephemeral(const HandshakeMessage& message) {
    Key point;
    std::copy_n(message.begin(), point.size(), point.begin());
    mix_hash(point);
    return point;
  }

  [[nodiscard]] bool mix_exchange(const Key& secret, const Key& point) {
    Key shared{};
    if (!suite_->x25519(secret, point, shared)) return false;
    std::tie(chaining_key_, key_) = hkdf(*suite_, chaining_key_, shared);
    return true;
  }

  // Every payload follows a new key, so its nonce is the first.
  void write_tag(HandshakeMessage& message) {
    const Bytes tag = Bytes(message).last(kTagBytes);
    suite_->seal(key_, transport_nonce(0), hash_, {}, nullptr, tag.data());
    mix_hash(tag);
  }

  [[nodiscard]] bool read_tag(const HandshakeMessage& message) {
    const ConstBytes tag = ConstBytes(message).last(kTagBytes);
    if (!suite_->open(key_, transport_nonce(0), hash_, {}, nullptr, tag.data())) return false;
    mix_hash(tag);
    return true;
  }

  // As the initiator sees it.
  [[nodiscard]] Session split() const {
    const auto [first, second] = hkdf(*suite_, chaining_key_, {});
    return {first, second, hash_};
  }

  [[nodiscard]] const Key& chaining_key() const { return chaining_key_; }
  [[nodiscard]] const Digest& hash() const { return hash_; }

 private:
  // `data` is at most a digest long.
  void mix_hash(ConstBytes data) {
    std::array<uint8_t, 2 * sizeof(Digest)> input;
    std::copy(data.begin(), data.end(), std::copy(hash_.begin(), hash_.end(), input.begin()));
    hash_ = suite_->sha256({input.data(), hash_.size() + data.size()});
  }

  Suite* suite_;
  Key chaining_key_;
  Digest hash_;
  Key key_{};
};

}  // namespace

Nonce transport_nonce(uint64_t counter) {
  Nonce nonce{};
  for (size_t i = 0; i < sizeof counter; i++) {
    nonce[nonce.size() - 1 - i] = static_cast<uint8_t>(counter >> (8 * i));
  }
  return nonce;
}

std::optional<HandshakeMessage> Initiator::start(Suite& suite, oblivious::Random& random,
                                                 const Digest& prologue, const Identity* self,
                                                 const Key& responder) {
  const Key* own_key = self != nullptr ? &self->public_key : nullptr;
  Handshake handshake = Handshake::begin(suite, prologue, own_key, responder);
  HandshakeMessage first{};
  ephemeral_ = handshake.write_ephemeral(random, first);
  if (!handshake.mix_exchange(ephemeral_, responder)) return std::nullopt;
  if (self != nullptr && !handshake.mix_exchange(self->secret, responder)) return std::nullopt;
  handshake.write_tag(first);
  chaining_key_ = handshake.chaining_key();
  hash_ = handshake.hash();
  return first;
}

std::optional<Session> Initiator::finish(Suite& suite, const Identity* self,
                                         const HandshakeMessage& reply) const {
  Handshake handshake(suite, chaining_key_, hash_);
  const Key theirs = handshake.read_ephemeral(reply);
  if (!handshake.mix_exchange(ephemeral_, theirs)) return std::nullopt;
  if (self != nullptr && !handshake.mix_exchange(self->secret, theirs)) return std::nullopt;
  if (!handshake.read_tag(reply)) return std::nullopt;
  return handshake.split();
}

std::optional<Session> respond(Suite& suite, oblivious::Random& random, const Digest& prologue,
                               const Identity& self, const Key* initiator,
                               const HandshakeMessage& first, HandshakeMessage& reply) {
  Handshake handshake = Handshake::begin(suite, prologue, initiator, self.public_key);
  const Key theirs = handshake.read_ephemeral(first);
  if (!handshake.mix_exchange(self.secret, theirs)) return std::nullopt;
  if (initiator != nullptr && !handshake.mix_exchange(self.secret, *initiator)) return std::nullopt;
  if (!handshake.read_tag(first)) return std::nullopt;

  const Key ephemeral = handshake.write_ephemeral(random, reply);
  if (!handshake.mix_exchange(ephemeral, theirs)) return std::nullopt;
  if (initiator != nullptr && !handshake.mix_exchange(ephemeral, *initiator)) return std::nullopt;
  handshake.write_tag(reply);
  Session session = handshake.split();
  std::swap(session.send_key, session.receive_key);
  return session;
}

}  // namespace teems::crypto
