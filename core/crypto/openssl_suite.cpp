// The portable provider. It needs an operating system, so no enclave links it.
#include "crypto/providers.hpp"

#ifdef TEEMS_WITH_OPENSSL

// For SHA256_Init: its replacement allocates at every call.
#define OPENSSL_SUPPRESS_DEPRECATED

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/sha.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <string_view>

namespace teems::crypto {
namespace {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// For calls that no input can fail: only a broken installation or a lack of memory.
void require(bool succeeded, const char* action) {
  if (!succeeded) throw std::runtime_error(std::string("OpenSSL could not ") + action);
}

template <class Object>
Owned<Object> own(Object* object, void (*release)(Object*), const char* action) {
  require(object != nullptr, action);
  return {object, release};
}

Owned<EVP_CIPHER> fetch_cipher(const char* name) {
  return own(EVP_CIPHER_fetch(nullptr, name, nullptr), EVP_CIPHER_free, "find AES");
}

// AES-GCM through its provider's own function table. EVP looks the key and nonce lengths up by name
// at every new key, which costs about as much as encrypting a short message.
class Gcm {
 public:
  explicit Gcm(const char* name) : cipher_(fetch_cipher(name)) {
    auto* provider_context = OSSL_PROVIDER_get0_provider_ctx(provider());
    context_ = own(OSSL_FUNC_cipher_newctx(find(OSSL_FUNC_CIPHER_NEWCTX))(provider_context),
                   OSSL_FUNC_cipher_freectx(find(OSSL_FUNC_CIPHER_FREECTX)), "set up AES-GCM");
  }

  void encrypt(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in,
               uint8_t* out, uint8_t* tag) {
    require(start(start_encrypting_, key, nonce, nullptr) && update(associated, nullptr) &&
                update(in, out) && finish() &&
                get_params_(context_.get(), tag_param(tag).data()) == 1,
            "encrypt");
  }

  bool decrypt(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in,
               uint8_t* out, Block tag) {
    require(start(start_decrypting_, key, nonce, tag_param(tag.data()).data()) &&
                update(associated, nullptr) && update(in, out),
            "decrypt");
    return finish();  // Compares the tags in constant time.
  }

 private:
  static std::array<OSSL_PARAM, 2> tag_param(uint8_t* tag) {
    return {{OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, kTagBytes), OSSL_PARAM_END}};
  }

  [[nodiscard]] const OSSL_PROVIDER* provider() const {
    return EVP_CIPHER_get0_provider(cipher_.get());
  }

  [[nodiscard]] const OSSL_DISPATCH* find(int function_id) const {
    int no_cache = 0;
    const auto* algorithm = OSSL_PROVIDER_query_operation(provider(), OSSL_OP_CIPHER, &no_cache);
    for (; algorithm != nullptr && algorithm->algorithm_names != nullptr; algorithm++) {
      const std::string_view names = algorithm->algorithm_names;
      if (names.substr(0, names.find(':')) != EVP_CIPHER_get0_name(cipher_.get())) continue;
      for (const auto* entry = algorithm->implementation; entry->function_id != 0; entry++) {
        if (entry->function_id == function_id) return entry;
      }
    }
    throw std::runtime_error("OpenSSL's provider lacks a function of AES-GCM");
  }

  bool start(OSSL_FUNC_cipher_encrypt_init_fn* direction, ConstBytes key, const Nonce& nonce,
             const OSSL_PARAM* params) {
    return direction(context_.get(), key.data(), key.size(), nonce.data(), nonce.size(), params) ==
           1;
  }

  // Without `out`, the bytes are associated data.
  bool update(ConstBytes in, uint8_t* out) {
    size_t written = 0;
    return in.empty() ||
           update_(context_.get(), out, &written, in.size(), in.data(), in.size()) == 1;
  }

  bool finish() {
    size_t written = 0;
    return finish_(context_.get(), nullptr, &written, 0) == 1;
  }

  Owned<EVP_CIPHER> cipher_;
  Owned<void> context_{nullptr, nullptr};
  OSSL_FUNC_cipher_encrypt_init_fn* start_encrypting_ =
      OSSL_FUNC_cipher_encrypt_init(find(OSSL_FUNC_CIPHER_ENCRYPT_INIT));
  OSSL_FUNC_cipher_decrypt_init_fn* start_decrypting_ =
      OSSL_FUNC_cipher_decrypt_init(find(OSSL_FUNC_CIPHER_DECRYPT_INIT));
  OSSL_FUNC_cipher_update_fn* update_ = OSSL_FUNC_cipher_update(find(OSSL_FUNC_CIPHER_UPDATE));
  OSSL_FUNC_cipher_final_fn* finish_ = OSSL_FUNC_cipher_final(find(OSSL_FUNC_CIPHER_FINAL));
  OSSL_FUNC_cipher_get_ctx_params_fn* get_params_ =
      OSSL_FUNC_cipher_get_ctx_params(find(OSSL_FUNC_CIPHER_GET_CTX_PARAMS));
};

Owned<EVP_PKEY> load_secret(const Key& secret) {
  return own(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, nullptr, secret.data(), secret.size()),
             EVP_PKEY_free, "load an X25519 secret");
}

class OpenSslSuite final : public Suite {
 public:
  OpenSslSuite() : ecb_(own(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free, "set up AES")) {
    const auto cipher = fetch_cipher("AES-256-ECB");
    require(EVP_DecryptInit_ex2(ecb_.get(), cipher.get(), nullptr, nullptr, nullptr) == 1 &&
                EVP_CIPHER_CTX_set_padding(ecb_.get(), 0) == 1,
            "set up AES");
  }

  void seal(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            uint8_t* tag) override {
    gcm_for(key).encrypt(key, nonce, associated, in, out, tag);
    release_sealed({out, in.size()}, tag);
  }

  bool open(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            const uint8_t* tag) override {
    Block claimed;
    std::copy_n(tag, claimed.size(), claimed.begin());
    const bool authentic = gcm_for(key).decrypt(key, nonce, associated, in, out, claimed);
    mark_secret(out, in.size());
    return declassify(nonzero(authentic ? 1 : 0), "OpenSSL has branched on the verdict already");
  }

  void permute(const Key& key, Bytes blocks) override {
    require(EVP_DecryptInit_ex2(ecb_.get(), nullptr, key.data(), nullptr, nullptr) == 1, "key AES");
    constexpr size_t kMostBytesInAnInt = size_t{1} << 30U;
    for (size_t start = 0; start < blocks.size(); start += kMostBytesInAnInt) {
      const int size = static_cast<int>(std::min(kMostBytesInAnInt, blocks.size() - start));
      int written = 0;
      require(EVP_DecryptUpdate(ecb_.get(), &blocks[start], &written, &blocks[start], size) == 1 &&
                  written == size,
              "apply AES");
    }
  }

  Digest sha256(ConstBytes data) override {
    SHA256_CTX context;
    Digest digest{};
    require(SHA256_Init(&context) == 1 && SHA256_Update(&context, data.data(), data.size()) == 1 &&
                SHA256_Final(digest.data(), &context) == 1,
            "hash");
    return digest;
  }

  Key x25519_public(const Key& secret) override {
    Key point{};
    size_t size = point.size();
    require(EVP_PKEY_get_raw_public_key(load_secret(secret).get(), point.data(), &size) == 1,
            "make an X25519 public key");
    return release_public_key(point);
  }

  bool x25519(const Key& secret, const Key& point, Key& shared) override {
    const auto peer =
        own(EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, point.data(), point.size()),
            EVP_PKEY_free, "load an X25519 point");
    const auto exchange = own(EVP_PKEY_CTX_new(load_secret(secret).get(), nullptr),
                              EVP_PKEY_CTX_free, "set up X25519");
    require(EVP_PKEY_derive_init(exchange.get()) == 1 &&
                EVP_PKEY_derive_set_peer(exchange.get(), peer.get()) == 1,
            "set up X25519");
    size_t size = shared.size();
    const bool large_order = EVP_PKEY_derive(exchange.get(), shared.data(), &size) == 1;
    ERR_clear_error();  // Python's ssl module reads the same queue.
    mark_secret(shared.data(), shared.size());
    return declassify(nonzero(large_order ? 1 : 0), "the public point alone decides its order");
  }

 private:
  Gcm& gcm_for(ConstBytes key) { return key.size() == sizeof(Key) ? gcm256_ : gcm128_; }

  Gcm gcm128_{"AES-128-GCM"};
  Gcm gcm256_{"AES-256-GCM"};
  Owned<EVP_CIPHER_CTX> ecb_;
};

}  // namespace

std::unique_ptr<Suite> make_openssl_suite() { return std::make_unique<OpenSslSuite>(); }

}  // namespace teems::crypto

#else

std::unique_ptr<teems::crypto::Suite> teems::crypto::make_openssl_suite() { return nullptr; }

#endif
