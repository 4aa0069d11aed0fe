#include "enclave/keys.hpp"

#include <initializer_list>

namespace teems {
namespace {

template <size_t kSize>
ConstBytes label(const char (&text)[kSize]) {  // NOLINT(*-avoid-c-arrays): a string literal.
  return bytes_of(text).first(kSize - 1);
}

// Each caller's parts have fixed lengths, so no input is a prefix of another.
template <size_t kCapacity = 64>
crypto::Digest hash_joined(crypto::Suite& suite, std::initializer_list<ConstBytes> parts) {
  std::array<uint8_t, kCapacity> joined;
  size_t size = 0;
  for (const ConstBytes part : parts) {
    std::memcpy(joined.data() + size, part.data(), part.size());
    size += part.size();
  }
  return suite.sha256({joined.data(), size});
}

}  // namespace

crypto::Digest manifest_hash(crypto::Suite& suite, const Params& params, ConstBytes keys) {
  return hash_joined<16 + sizeof params + kMaxServers * sizeof(crypto::Key)>(
      suite, {label("TEEMS manifest"), bytes_of(params).first(encoded_bytes(params)), keys});
}

crypto::Block invitation_for(crypto::Suite& suite, const crypto::Key& door_key, uint32_t first,
                             uint32_t count, uint32_t evictions) {
  const ConstBytes since = bytes_of(evictions).first(evictions > 0 ? sizeof evictions : 0);
  return load<crypto::Block>(hash_joined(suite, {label("TEEMS invitation"), door_key,
                                                 bytes_of(first), bytes_of(count), since})
                                 .data());
}

SessionKey session_key(crypto::Suite& suite, const crypto::Block& secret,
                       const crypto::Digest& handshake_hash) {
  return load<SessionKey>(hash_joined(suite, {label("S"), secret, handshake_hash}).data());
}

crypto::Block seeded_session_key(crypto::Suite& suite, const crypto::Block& secret,
                                 const crypto::Block& seed) {
  return load<crypto::Block>(hash_joined(suite, {label("K"), secret, seed}).data());
}

crypto::Block parcel_key(crypto::Suite& suite, const crypto::Block& chain_key,
                         const ParcelHeader& header) {
  // After step 0 many incarnations seal under one name, and their serials may meet.
  const ConstBytes name = header.step() == 0 ? bytes_of(header.incarnation) : bytes_of(header);
  return load<crypto::Block>(hash_joined<80>(suite, {label("P"), chain_key, name}).data());
}

crypto::Key admission_key(crypto::Suite& suite, const crypto::Key& fleet_key,
                          const IncarnationId& incarnation, uint64_t epoch) {
  return hash_joined(suite, {label("E"), fleet_key, bytes_of(incarnation), bytes_of(epoch)});
}

crypto::Block next_chain_key(crypto::Suite& suite, const crypto::Block& chain_key) {
  return load<crypto::Block>(hash_joined(suite, {label("C"), chain_key}).data());
}

crypto::Key later_epoch_key(crypto::Suite& suite, const crypto::Key& static_secret,
                            const crypto::Digest& state) {
  return hash_joined<80>(suite, {label("U"), static_secret, state});
}

crypto::Block writing_half(crypto::Suite& suite, const crypto::Block& secret) {
  return load<crypto::Block>(hash_joined(suite, {label("TEEMS post"), secret}).data());
}

crypto::Block reading_half(crypto::Suite& suite, const crypto::Block& secret) {
  return load<crypto::Block>(hash_joined(suite, {label("TEEMS read"), secret}).data());
}

crypto::Block label_salt(crypto::Suite& suite, const crypto::Key& fleet_key) {
  return load<crypto::Block>(hash_joined(suite, {label("T"), fleet_key}).data());
}

crypto::Digest salted_label(crypto::Suite& suite, const crypto::Block& salt,
                            const crypto::Block& writing, const crypto::Block& reading) {
  return hash_joined(suite, {label("L"), salt, writing, reading});
}

crypto::Key stored_posts_key(crypto::Suite& suite, const crypto::Key& fleet_key,
                             ConstBytes header) {
  return hash_joined<96>(suite, {label("B"), fleet_key, header});
}

void Channel::ratchet(crypto::Suite& suite) {
  session.send_key = hash_joined(suite, {label("R"), session.send_key});
  session.receive_key = hash_joined(suite, {label("R"), session.receive_key});
}

void Channel::seal_control(crypto::Suite& suite, ConstBytes plain, uint8_t* frame) {
  store(frame, frame_header(Kind::control, plain.size() + crypto::kTagBytes));
  uint8_t* body = frame + sizeof(FrameHeader);
  suite.seal(session.send_key, crypto::transport_nonce(sent++), {}, plain, body,
             body + plain.size());
}

bool Channel::open_control(crypto::Suite& suite, ConstBytes sealed, uint8_t* plain) {
  const size_t size = sealed.size() - crypto::kTagBytes;
  return suite.open(session.receive_key, crypto::transport_nonce(received++), {},
                    sealed.first(size), plain, sealed.data() + size);
}

}  // namespace teems
