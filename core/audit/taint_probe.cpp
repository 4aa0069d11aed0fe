#include "audit/taint_probe.hpp"

#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "enclave/keys.hpp"

namespace teems::audit {
namespace {

using crypto::Key;
using crypto::Nonce;

class TaintProbe final : public crypto::Suite {
 public:
  TaintProbe(std::unique_ptr<Suite> suite, size_t msg_size, TaintCounts& counts)
      : suite_(std::move(suite)), msg_size_(msg_size), counts_(counts) {}

  void seal(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            uint8_t* tag) override {
    expect_secret(key);
    // Only what goes to a client has a short key.
    if (key.size() == sizeof(crypto::Block)) watch_mail(associated, in);
    suite_->seal(key, nonce, associated, in, out, tag);
  }

  bool open(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            const uint8_t* tag) override {
    const bool authentic = suite_->open(key, nonce, associated, in, out, tag);
    expect_secret(key);
    expect_secret({out, in.size()});
    return authentic;
  }

  void seal_each(std::span<crypto::Box> boxes, const Nonce& nonce, size_t bytes) override {
    for (const crypto::Box& box : boxes) {
      expect_secret(*box.key);
      watch_mail({}, {box.text, bytes});
    }
    suite_->seal_each(boxes, nonce, bytes);
  }

  void open_each(std::span<crypto::Box> boxes, const Nonce& nonce, size_t bytes) override {
    suite_->open_each(boxes, nonce, bytes);
    for (const crypto::Box& box : boxes) {
      expect_secret(*box.key);
      expect_secret({box.text, bytes});
    }
  }

  void permute(const Key& key, Bytes blocks) override {
    suite_->permute(key, blocks);
    expect_secret(blocks);
  }

  crypto::Digest sha256(ConstBytes data) override { return suite_->sha256(data); }
  Key x25519_public(const Key& secret) override { return suite_->x25519_public(secret); }

  bool x25519(const Key& secret, const Key& point, Key& shared) override {
    expect_secret(secret);
    return suite_->x25519(secret, point, shared);
  }

 private:
  void expect_secret(ConstBytes bytes) {
    if (!is_recording() && !is_secret(bytes)) counts_.untainted++;
  }

  void watch_mail(ConstBytes parcel_header, ConstBytes plain) {
    if (is_recording()) return;
    const bool stored = !parcel_header.empty();
    const bool folded = stored && load<ParcelHeader>(parcel_header.data()).folded();
    auto& count = folded ? counts_.folded : (stored ? counts_.stored : counts_.mailed);
    for (size_t at = folded ? 0 : sizeof(Notice); at < plain.size(); at += msg_size_) {
      if (declassify(load<SecretWord>(&plain[at]), "the probe is no part of the enclave") == 0) {
        continue;
      }
      expect_secret(plain.subspan(at, 1));  // The rest of so small an id is zero for all senders.
      expect_secret(plain.subspan(at, msg_size_).subspan(sizeof(MessageHeader)));
      count++;
    }
  }

  std::unique_ptr<Suite> suite_;
  size_t msg_size_;
  TaintCounts& counts_;
};

}  // namespace

std::unique_ptr<crypto::Suite> with_taint_probe(std::unique_ptr<crypto::Suite> suite,
                                                size_t msg_size, TaintCounts& counts) {
  return std::make_unique<TaintProbe>(std::move(suite), msg_size, counts);
}

}  // namespace teems::audit
