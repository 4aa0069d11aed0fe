#include "crypto/noise.hpp"

#include "crypto_fixture.hpp"

namespace teems::crypto {
namespace {

class CountingRandom final : public oblivious::Random {
 public:
  explicit CountingRandom(uint8_t first) : first_(first) {}
  void fill(Bytes out) override { std::iota(out.begin(), out.end(), first_); }

 private:
  uint8_t first_;
};

// Both ends of one handshake, with fixed keys. A test may change what either end believes.
struct Ends {
  Ends(Suite& suite, bool mutual) : suite(&suite), mutual(mutual) {}

  [[nodiscard]] Identity identity(uint8_t seed) const {
    return {counting<Key>(seed), suite->x25519_public(counting<Key>(seed))};
  }

  std::optional<HandshakeMessage> start() {
    CountingRandom random(3);
    return initiator.start(*suite, random, counting<Digest>(5), mutual ? &caller : nullptr,
                           expected_server);
  }

  std::optional<Session> answer(const HandshakeMessage& first) {
    CountingRandom random(4);
    return respond(*suite, random, server_prologue, server, mutual ? &expected_caller : nullptr,
                   first, reply);
  }

  [[nodiscard]] std::optional<Session> finish() const {
    return initiator.finish(*suite, mutual ? &caller : nullptr, reply);
  }

  Suite* suite;
  bool mutual;
  Identity caller = identity(1);
  Identity server = identity(2);
  Key expected_caller = caller.public_key;
  Key expected_server = server.public_key;
  Digest server_prologue = counting<Digest>(5);
  Initiator initiator{};
  HandshakeMessage reply{};
};

// Both handshake messages, the handshake hash, and the second transport message each way.
std::vector<std::string> transcript(Ends ends) {
  const HandshakeMessage first = ends.start().value();
  const Session server = ends.answer(first).value();
  const Session caller = ends.finish().value();
  EXPECT_EQ(caller.send_key, server.receive_key);
  EXPECT_EQ(caller.receive_key, server.send_key);
  EXPECT_EQ(caller.handshake_hash, server.handshake_hash);
  const auto second_message = [&](const Session& from) {
    return hex(sealed(*ends.suite, from.send_key, transport_nonce(1), {}, counting(6, 8)));
  };
  return {hex(first), hex(ends.reply), hex(caller.handshake_hash), second_message(caller),
          second_message(server)};
}

class Noise : public OnEveryPath {};
INSTANTIATE_TEST_SUITE_P(Paths, Noise, testing::ValuesIn(available_paths()),
                         testing::PrintToStringParamName());

// Both transcripts come from Python's `noiseprotocol` 0.3.1, given the same keys.
TEST_P(Noise, NkMatchesAnotherImplementation) {
  const std::vector<std::string> expected = {
      ("909705b0e7d1817db56cdcb89ba2fabad3e9a01b2c23bc73e3ec9d9a2ff9b827"
       "857b71d210b11747d684ffa5637d73ca"),
      ("66b76a4535f74c6f464c8f2395cb051864d00279ac88c3fc793fa00352e2ea5a"
       "b560ae63b9b6aad914e59c7e330c7881"),
      "158033e450e4b3901c9af0beaf89a93d3f471e82d92ccbbca6ed6f7d5ce85bc6",
      "a9250b0bb1e579dd1e34cae60fefa1bf25b39e33b8ec4137",
      "06eda763963843827e81b8b1b923125b99855e64a4cf834e"};
  EXPECT_EQ(transcript(Ends(suite(), false)), expected);
}

TEST_P(Noise, KkMatchesAnotherImplementation) {
  const std::vector<std::string> expected = {
      ("909705b0e7d1817db56cdcb89ba2fabad3e9a01b2c23bc73e3ec9d9a2ff9b827"
       "7d969b40e741d25dba7b3602a4c474c1"),
      ("66b76a4535f74c6f464c8f2395cb051864d00279ac88c3fc793fa00352e2ea5a"
       "ae456a63885f4ac1f7d4336b1c24c0d0"),
      "9fc1a315ddd31ec33057d3cb03e2356a106c37a0ad69170ac86f5cdac0bd1bed",
      "325bbc3c2a1db69a10621b5d87ff893c17d3e10227bab7af",
      "691872b13c9bbae8a648f99a4ca56f16c46e223fe2119b0f"};
  EXPECT_EQ(transcript(Ends(suite(), true)), expected);
}

TEST_P(Noise, RefusesEveryAlteredByteAndThenStillFinishes) {
  for (const bool mutual : {false, true}) {
    Ends ends(suite(), mutual);
    HandshakeMessage first = ends.start().value();
    ASSERT_TRUE(ends.answer(first));
    for (size_t i = 0; i < first.size(); i++) {
      first[i] ^= 0x80U;
      ends.reply[i] ^= 0x80U;
      ASSERT_FALSE(ends.finish()) << i;
      ASSERT_FALSE(ends.answer(first)) << i;
      first[i] ^= 0x80U;
      ends.reply[i] ^= 0x80U;
    }
    EXPECT_TRUE(ends.finish());
  }
}

TEST_P(Noise, RefusesAnotherPrologueOrPeer) {
  const auto accepted_after = [&](auto change) {
    Ends ends(suite(), true);
    change(ends);
    return ends.answer(ends.start().value()).has_value();
  };
  EXPECT_TRUE(accepted_after([](Ends&) {}));
  EXPECT_FALSE(accepted_after([](Ends& ends) { ends.server_prologue.back() ^= 1U; }));
  EXPECT_FALSE(accepted_after([](Ends& ends) { ends.server = ends.identity(9); }));
  EXPECT_FALSE(accepted_after([](Ends& ends) { ends.caller.secret = counting<Key>(9); }));
}

TEST_P(Noise, RefusesKeysOfSmallOrder) {
  Ends ends(suite(), false);
  EXPECT_FALSE(ends.answer(HandshakeMessage{}));
  ends.expected_server = Key{};
  EXPECT_FALSE(ends.start());
}

TEST(TransportNonce, EndsInTheBigEndianCounter) {
  EXPECT_EQ(hex(transport_nonce(0x0102030405060708)), "000000000102030405060708");
}

}  // namespace
}  // namespace teems::crypto
