#include "audit/taint_probe.hpp"

#include "audit/script.hpp"
#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "enclave/board_layout.hpp"
#include "enclave/keys.hpp"

namespace teems::audit {
namespace {

using crypto::Key;
using crypto::Nonce;

class TaintProbe final : public crypto::Suite {
 public:
  TaintProbe(std::unique_ptr<Suite> suite, const Params& params, TaintCounts& counts)
      : suite_(std::move(suite)),
        params_(params),
        board_(params, start_of("board", params)),
        counts_(counts) {}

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
    const size_t end = folded ? plain.size() : board_.notice();
    for (size_t at = folded ? 0 : sizeof(Notice); at < end; at += params_.msg_size) {
      watch_slot(plain.subspan(at), sizeof(MessageHeader), count);
    }
    for (size_t slot = 0; !folded && slot < params_.post_in; slot++) {
      watch_slot(plain.subspan(board_.delivered(slot)), sizeof(DeliveryHeader), counts_.fetched);
    }
  }

  void watch_slot(ConstBytes slot, size_t head_bytes, std::atomic<uint64_t>& count) {
    if (declassify(load<SecretWord>(slot.data()), "the probe is no part of the enclave") == 0) {
      return;
    }
    expect_secret(slot.first(1));  // The rest of so small a number is zero for all.
    expect_secret(slot.subspan(head_bytes, board_.body_bytes()));
    count++;
  }

  std::unique_ptr<Suite> suite_;
  Params params_;
  BoardLayout board_;
  TaintCounts& counts_;
};

}  // namespace

std::unique_ptr<crypto::Suite> with_taint_probe(std::unique_ptr<crypto::Suite> suite,
                                                const Params& params, TaintCounts& counts) {
  return std::make_unique<TaintProbe>(std::move(suite), params, counts);
}

}  // namespace teems::audit
