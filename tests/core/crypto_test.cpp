#include <malloc.h>

#include <cstring>
#include <set>

#include "crypto/generator.hpp"
#include "crypto_fixture.hpp"

namespace teems::crypto {
namespace {

class Crypto : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(Paths, Crypto, testing::ValuesIn(available_paths()),
                         testing::PrintToStringParamName());

constexpr std::array<size_t, 14> kTextSizes = {0,   1,   15,  16,  17,  127,  128,
                                               255, 256, 257, 330, 769, 4097, 65536};

// The expected values come from Python's `cryptography` and `hashlib`.
TEST_P(Crypto, GivesKnownAnswers) {
  EXPECT_EQ(
      hex(sealed(suite(), counting(1, 16), counting<Nonce>(2), counting(3, 5), counting(4, 20))),
      "4aa88db7e6de052c9835466c248c028f9c4bb42661c2ae6f8d5640a63fba20fe6fbb5c2c");
  auto blocks = counting(2, 32);
  suite().permute(counting<Key>(1), blocks);
  EXPECT_EQ(hex(blocks), "8eec3a8efe11d30b2c6867df5b8a020e3ef79d1b86dedb888c1355f1d62c23b6");
  EXPECT_EQ(hex(suite().sha256(counting(1, 49))),
            "5c7d186b03f540746d5a78233f4aef34bdd1589bd7e886f081be19dd415f4259");
}

TEST_P(Crypto, SealsAsOpenSslDoesAndOpensInPlace) {
  const auto reference = make_suite(Provider::openssl, 0);
  uint8_t seed = 0;
  for (const size_t size : kTextSizes) {
    for (const size_t key_size : {16, 32}) {
      SCOPED_TRACE(std::to_string(size) + " bytes, key of " + std::to_string(key_size));
      const auto key = counting(seed++, key_size);
      const auto nonce = counting<Nonce>(seed);
      const auto associated = counting(seed, seed % 3 * size_t{20});
      const auto text = counting(seed, size);

      auto box = text;
      box.resize(size + kTagBytes);
      const Bytes body = Bytes(box).first(size);
      suite().seal(key, nonce, associated, body, body.data(), &box[size]);
      ASSERT_EQ(box, sealed(*reference, key, nonce, associated, text));

      ASSERT_TRUE(suite().open(key, nonce, associated, body, body.data(), &box[size]));
      box.resize(size);
      ASSERT_EQ(box, text);
    }
  }
}

TEST_P(Crypto, RefusesEveryAlteredByteAndThenStillOpens) {
  auto key = counting(1, 16);
  auto nonce = counting<Nonce>(2);
  auto associated = counting(3, 24);
  const auto text = counting(4, 330);
  auto box = sealed(suite(), key, nonce, associated, text);
  std::vector<uint8_t> opened(text.size());
  const auto opens = [&] {
    return suite().open(key, nonce, associated, {box.data(), text.size()}, opened.data(),
                        &box[text.size()]);
  };

  for (const Bytes part : {Bytes(key), Bytes(nonce), Bytes(associated), Bytes(box)}) {
    for (uint8_t& byte : part) {
      byte ^= 1U;
      ASSERT_FALSE(opens());
      byte ^= 1U;
    }
  }
  ASSERT_TRUE(opens());
  EXPECT_EQ(opened, text);
}

// Lengths on both sides of each provider's change of method, and nonces that change or stay.
TEST_P(Crypto, SealsBatchesAsOpenSslDoesAndRefusesOnlyTheAlteredBox) {
  const auto reference = make_suite(Provider::openssl, 0);
  for (size_t size = 0; size <= 800; size += 8) {
    SCOPED_TRACE(std::to_string(size) + " bytes");
    const size_t count = size / 16 % (kMostBoxes + 1);
    const auto nonce = size < 64 ? Nonce{} : counting<Nonce>(static_cast<uint8_t>(size / 48));
    std::array<Block, kMostBoxes> keys{};
    std::vector<std::vector<uint8_t>> texts(count);
    std::vector<Box> boxes;
    for (uint8_t i = 0; i < count; i++) {
      keys[i] = counting<Block>(static_cast<uint8_t>(size + i));
      texts[i] = counting(i, size + kTagBytes);
      boxes.push_back({&keys[i], texts[i].data(), false});
    }
    suite().seal_each(boxes, nonce, size);
    for (uint8_t i = 0; i < count; i++) {
      ASSERT_EQ(texts[i], sealed(*reference, keys[i], nonce, {}, counting(i, size)));
    }

    const auto before = texts;
    const size_t altered = size / 32 % 3;
    if (altered < count) texts[altered][size % 3 == 0 ? size / 2 : size + size / 16 % 16] ^= 4U;
    suite().open_each(boxes, nonce, size);
    for (uint8_t i = 0; i < count; i++) {
      ASSERT_EQ(boxes[i].authentic, i != altered);
      if (i == altered) continue;
      ASSERT_EQ(hex(Bytes(texts[i]).first(size)), hex(counting(i, size)));
      ASSERT_EQ(hex(Bytes(texts[i]).subspan(size)), hex(ConstBytes(before[i]).subspan(size)));
    }
  }
}

TEST_P(Crypto, KeepsNoKeyStreamOfAnEarlierBatch) {
  constexpr size_t kBytes = 64;
  const auto key = counting<Block>(1);
  const auto later_key = counting<Block>(2);
  std::array<std::array<uint8_t, kBytes + kTagBytes>, 2> zeros{};
  std::array<Box, 2> boxes = {
      {{&later_key, zeros[0].data(), false}, {&key, zeros[1].data(), false}}};
  suite().seal_each(boxes, {}, kBytes);
  suite().seal_each(std::span(boxes).first(1), {}, kBytes);
  EXPECT_EQ(memmem(&suite(), malloc_usable_size(&suite()), zeros[1].data(), sizeof(Block)),
            nullptr);
}

TEST_P(Crypto, PermutesEachBlockOnItsOwn) {
  const auto reference = make_suite(Provider::openssl, 0);
  for (const size_t count : {0, 1, 3, 127, 128, 129, 1000}) {
    const auto key = counting<Key>(static_cast<uint8_t>(count));
    auto together = counting(7, count * sizeof(Block));
    auto singly = together;
    suite().permute(key, together);
    for (size_t i = 0; i < count; i++) {
      reference->permute(key, Bytes(singly).subspan(i * sizeof(Block), sizeof(Block)));
    }
    ASSERT_EQ(together, singly) << count << " blocks";
  }
}

TEST_P(Crypto, ExchangesKeysAsOpenSslDoes) {
  const auto reference = make_suite(Provider::openssl, 0);
  for (const uint8_t seed : {0, 100, 224}) {
    const Key secret = suite().sha256(counting(seed, 1));
    EXPECT_EQ(suite().x25519_public(secret), reference->x25519_public(secret));
    const auto point = counting<Key>(seed);  // The larger seeds set the bit that X25519 ignores.
    Key ours{};
    Key theirs{};
    ASSERT_TRUE(suite().x25519(secret, point, ours));
    ASSERT_TRUE(reference->x25519(secret, point, theirs));
    EXPECT_EQ(ours, theirs);
  }
}

TEST_P(Crypto, RefusesPointsOfSmallOrder) {
  Key minus_one{};
  minus_one.fill(0xff);
  minus_one.front() = 0xec;
  minus_one.back() = 0x7f;
  Key unreduced_zero = minus_one;
  unreduced_zero.front()++;
  for (const Key& point : {Key{0}, Key{1}, minus_one, unreduced_zero}) {
    Key shared{};
    EXPECT_FALSE(suite().x25519(counting<Key>(1), point, shared)) << hex(point);
  }
}

TEST_P(Crypto, GeneratorRepeatsNoBlockAcrossCallsOrSeeds) {
  std::set<std::string> seen;
  for (const uint8_t seed : {1, 2}) {
    Generator generator(suite(), counting<Key>(seed));
    for (const size_t size : {0, 8, 8, 16, 24, 16384, 40008}) {
      std::vector<uint8_t> bytes(size);
      generator.fill(bytes);
      for (size_t at = 0; at < size; at += 8) {
        ASSERT_TRUE(seen.insert(hex({&bytes[at], 8})).second) << at << " of " << size;
      }
    }
  }
}

TEST(MakeSuite, RefusesWhatCannotRun) {
  EXPECT_EQ(make_suite(Provider::ipsec_mb, 0), nullptr);
  EXPECT_EQ(make_suite(static_cast<Provider>(2), platform::cpu_features()), nullptr);
}

}  // namespace
}  // namespace teems::crypto
